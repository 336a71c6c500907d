-- A job's life: how it is accepted, changes its status, ends and is deleted.

-- All that an ended job keeps. No value is over 64 bytes, so Redis packs the hash tightly.
local KEPT = {'owner', 'kind', 'status', 'serial', 'revision', 'progress', 'created_at',
  'started_at', 'finished_at', 'retry_key', 'fingerprint', 'spec', 'outcome'}

-- An ACL may forbid the channel. Waiters then look for themselves.
local function publish_change(id)
  call('HINCRBY', key('job', id), 'revision', 1)
  redis.pcall('PUBLISH', key('changed'), id)
end

local function set_status(id, status)
  local owner, old, serial = unpack(call('HMGET', key('job', id), 'owner', 'status', 'serial'))
  if old then
    call('ZREM', key('jobs', owner, 'status', old), id)
    count('jobs:' .. old, -1)
  end
  call('HSET', key('job', id), 'status', status)
  call('ZADD', key('jobs', owner, 'status', status), serial, id)
  count('jobs:' .. status)
  publish_change(id)
end

local function shrink(id)
  local values, kept = call('HMGET', key('job', id), unpack(KEPT)), {}
  for i, name in ipairs(KEPT) do
    if values[i] then kept[#kept + 1], kept[#kept + 2] = name, values[i] end
  end
  call('DEL', key('job', id))
  call('HSET', key('job', id), unpack(kept))
end

local function end_job(id, status, problem)
  set_status(id, status)
  count('ended:' .. status)
  call('HSET', key('job', id), 'finished_at', now)
  if problem then call('SET', key('error', id), problem) end
  call('ZADD', key('ended'), now, id)
  call('ZREM', key('deadlines'), id)
  call('UNLINK', key('steps', id), key('work', id))
  schedule(id)
  local planned, table_folder, receiver = unpack(
    call('HMGET', key('job', id), 'planned', 'table', 'receiver'))
  if status ~= 'succeeded' or tonumber(planned) > 0 then discard('jobs/' .. id .. '/work') end
  if table_folder then release_folder(table_folder) end
  if receiver then queue_webhook(id, receiver) end
  shrink(id)
end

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
    'planned', 0, 'finished', 0, unpack(payload))
  call('ZADD', key('jobs', a.owner), serial, a.id)
  mark_stale('jobs:' .. a.owner, serial)
  if a.retry_key then call('HSET', key('retries', a.owner), a.retry_key, a.id) end
  call('ZREM', key('garbage'), 'jobs/' .. a.id)
  set_status(a.id, 'queued')
  call('RPUSH', key('steps', a.id), 'plan')
  schedule(a.id)
  return {'accepted', a.id, wakeups()}
end

function op.cancel(a)
  if field(a.id, 'owner') ~= a.owner then return 0 end
  if is_active(a.id) then end_job(a.id, 'cancelled') end
  return 1
end

function op.delete_job(a)
  if op.cancel(a) == 0 then return 0 end
  local status, serial, retry_key = unpack(
    call('HMGET', key('job', a.id), 'status', 'serial', 'retry_key'))
  call('ZREM', key('jobs', a.owner), a.id)
  call('ZREM', key('jobs', a.owner, 'status', status), a.id)
  mark_stale('jobs:' .. a.owner, serial)
  count('jobs:' .. status, -1)
  if retry_key then call('HDEL', key('retries', a.owner), retry_key) end
  call('ZREM', key('ended'), a.id)
  publish_change(a.id)
  call('DEL', key('job', a.id), key('error', a.id))
  if call('EXISTS', key('webhook', a.id)) == 0 then discard('jobs/' .. a.id) end
  return 1
end

-- For a process that may have written files for a job after it had ended, or been deleted.
function op.tidy_job(a)
  if is_active(a.id) then return end
  local is_wanted = call('EXISTS', key('job', a.id), key('webhook', a.id)) > 0
  discard('jobs/' .. a.id .. (is_wanted and '/work' or ''))
end

function op.expire_jobs(a)
  local old = call('ZRANGEBYSCORE', key('ended'), '-inf', now - a.age * 1000, 'LIMIT', 0, 500)
  for _, id in ipairs(old) do op.delete_job({id = id, owner = field(id, 'owner')}) end
end
