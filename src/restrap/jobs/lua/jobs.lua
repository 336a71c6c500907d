-- What an owner does to a job.

local function active_jobs(owner)
  return call('ZCARD', key('jobs', owner, 'status', 'queued'))
    + call('ZCARD', key('jobs', owner, 'status', 'running'))
end

-- Any files that were written for the job can go at once.
local function reject(a, reason, earlier)
  call('ZADD', key('garbage'), 'XX', now, 'jobs/' .. a.id)
  return {reason, earlier or '', 0}
end

-- The payload is the record's fields, as name, value, name, value.
function op.submit(a, payload)
  local earlier = a.retry_key and call('HGET', key('retries', a.owner), a.retry_key)
  if earlier then return reject(a, 'repeated', earlier) end
  if active_jobs(a.owner) >= a.max_active then return reject(a, 'full') end
  if a.table then
    if not call('HGET', key('holds'), a.table) then return reject(a, 'no_dataset') end
    call('HINCRBY', key('holds'), a.table, 1)
    call('ZADD', key('used'), 'XX', now, a.owner .. ':' .. a.dataset)
  end
  local serial = call('INCR', key('serial'))
  call('HSET', key('job', a.id), 'serial', serial, 'created_at', now, 'progress', 0, 'seconds', 0,
    'planned', 0, 'finished', 0, 'indexes', cjson.encode(a.indexes), unpack(payload))
  for _, index in ipairs(a.indexes) do call('ZADD', key(index), serial, a.id) end
  if a.retry_key then call('HSET', key('retries', a.owner), a.retry_key, a.id) end
  call('ZREM', key('garbage'), 'jobs/' .. a.id)
  set_status(a.id, 'queued')
  call('RPUSH', key('steps', a.id), 'plan')
  schedule(a.id)
  return {'accepted', a.id, wakeups()}
end

function op.cancel(a)
  if field(a.id, 'owner') ~= a.owner then return 0 end
  if is_active(a.id) then
    end_job(a.id, 'cancelled')
    count('ended:cancelled')
  end
  return 1
end

function op.delete_job(a)
  if op.cancel(a) == 0 then return 0 end
  local status, indexes, retry_key = unpack(
    call('HMGET', key('job', a.id), 'status', 'indexes', 'retry_key'))
  for _, index in ipairs(cjson.decode(indexes)) do call('ZREM', key(index), a.id) end
  call('ZREM', key('jobs', a.owner, 'status', status), a.id)
  count('jobs:' .. status, -1)
  if retry_key then call('HDEL', key('retries', a.owner), retry_key) end
  call('ZREM', key('ended'), a.id)
  publish_change(a.id)
  call('DEL', key('job', a.id))
  discard('jobs/' .. a.id)
  return 1
end

function op.expire_jobs(a)
  local old = call('ZRANGEBYSCORE', key('ended'), '-inf', now - a.age * 1000, 'LIMIT', 0, 500)
  for _, id in ipairs(old) do op.delete_job({id = id, owner = field(id, 'owner')}) end
end
