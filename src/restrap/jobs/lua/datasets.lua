-- Datasets. A record holds its folder, and so does each unfinished job that reads it.

-- For whenever the dataset's place in its owner's list is about to change, or has.
local function reindex_dataset(a)
  local serial = call('ZSCORE', key('datasets', a.owner), a.id)
  if serial then mark_stale('datasets:' .. a.owner, serial) end
end

-- Answers with the record, or with nothing if the folder that was written to is not its own.
function op.keep_dataset(a, payload)
  local record = key('dataset', a.owner, a.id)
  local own = call('HGET', record, 'folder')
  if a.is_new and not own then
    call('HSET', record, 'folder', a.folder, 'created_at', now)
    call('HSET', key('holds'), a.folder, 1)
    call('ZREM', key('garbage'), a.folder)
  elseif own ~= a.folder then
    if not call('HGET', key('holds'), a.folder) then discard(a.folder) end
    return {}
  end
  if #payload > 0 then call('HSET', record, unpack(payload)) end
  if a.is_new or a.renamed then  -- The search index reads a name once for each serial number.
    reindex_dataset(a)
    call('ZADD', key('datasets', a.owner), call('INCR', key('serial')), a.id)
    reindex_dataset(a)
  end
  call('ZADD', key('used'), now, a.owner .. ':' .. a.id)
  return call('HGETALL', record)
end

function op.migrate_dataset(a)
  local record = key('dataset', a.owner, a.id)
  if call('HDEL', record, 'name', 'description') == 0 then return end
  call('HSET', record, 'format', a.format)
  reindex_dataset(a)
end

function op.delete_dataset(a)
  local folder = call('HGET', key('dataset', a.owner, a.id), 'folder')
  if not folder then return 0 end
  reindex_dataset(a)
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
