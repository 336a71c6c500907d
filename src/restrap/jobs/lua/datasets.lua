-- Datasets. A record holds its folder, and so does each unfinished job that reads it.

-- Without a folder, this only renames a dataset that is already there.
function op.keep_dataset(a, payload)
  local record = key('dataset', a.owner, a.id)
  if call('EXISTS', record) == 1 then
    if a.folder then discard(a.folder) end
  elseif a.folder then
    call('HSET', record, 'folder', a.folder, 'created_at', now, unpack(payload))
    call('HSET', key('holds'), a.folder, 1)
    call('ZREM', key('garbage'), a.folder)
    call('ZADD', key('datasets', a.owner), call('INCR', key('serial')), a.id)
  else
    return {}
  end
  if a.name then call('HSET', record, 'name', a.name) end
  call('ZADD', key('used'), now, a.owner .. ':' .. a.id)
  return call('HGETALL', record)
end

function op.delete_dataset(a)
  local folder = call('HGET', key('dataset', a.owner, a.id), 'folder')
  if not folder then return 0 end
  call('DEL', key('dataset', a.owner, a.id))
  call('ZREM', key('datasets', a.owner), a.id)
  call('ZREM', key('used'), a.owner .. ':' .. a.id)
  release_folder(folder)
  return 1
end

function op.expire_datasets(a)
  local old = call('ZRANGEBYSCORE', key('used'), '-inf', now - a.age * 1000, 'LIMIT', 0, 500)
  for _, name in ipairs(old) do
    local owner, id = string.match(name, '([^:]+):(.+)')
    op.delete_dataset({owner = owner, id = id})
  end
end
