-- From format 1, which kept specs, labels, small data and errors in Redis. See migration.py.

-- Returns 0, and changes nothing, while a worker of the older release is alive.
function op.begin_migration(a)
  if tonumber(call('GET', key('format'))) == a.format then return 1 end
  if #live_slots() > 0 then return 0 end
  call('MSET', key('format'), a.format, key('migrating'), 1)
  call('DEL', key('ready'), key('leases'))
  return 1
end

-- The job's files have been written. The payload is its new fields.
function op.migrate_job(a, payload)
  local job = key('job', a.id)
  local indexes, owner, serial, retry_key = unpack(
    call('HMGET', job, 'indexes', 'owner', 'serial', 'retry_key'))
  if not indexes then return end
  for _, index in ipairs(cjson.decode(indexes)) do
    if index ~= 'jobs:' .. owner then call('ZREM', key(index), a.id) end
  end
  mark_stale('jobs:' .. owner, serial)
  if retry_key then
    call('HDEL', key('retries', owner), retry_key)
    call('HSET', key('retries', owner), a.retry_key, a.id)
  end
  call('HDEL', job, 'format', 'indexes', 'labels', 'request', 'spec', 'data', 'code')
  if #payload > 0 then call('HSET', job, unpack(payload)) end
  if not is_active(a.id) then return shrink(a.id) end
  forget_work(a.id)
  schedule(a.id)
end
