-- Every change of state is one call of one function in `op`, so it is atomic.
-- These files are joined into one script, this one first. The keys, all under `restrap:`:
--
--   job:<id>                 hash    the job's record
--   steps:<id>               list    its unclaimed steps: 'plan', or a chunk's number
--   work:<id>                hash    its chunks, its parts and the attempts lost on each step
--   jobs:<owner>[:<filter>]  zset    job ids by serial number, for listing
--   retries:<owner>          hash    Idempotency-Key -> job id
--   ready                    zset    jobs with an unclaimed step, the most urgent first
--   leases                   hash    worker process -> the step that it holds
--   slots                    zset    worker processes, by when they count as gone
--   deadlines, ended         zset    jobs by when they time out, and by when they ended
--   dataset:<owner>:<id>     hash    the dataset's record
--   datasets:<owner>         zset    dataset ids by serial number
--   used                     zset    datasets by when they were last used
--   holds                    hash    a dataset's folder -> how many records and jobs need it
--   garbage                  zset    folders of storage, by when they may be deleted
--   counts                   hash    counters for Prometheus
--   doorbell                 list    Celery's queue of wake-ups

local call = redis.call
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local op = {}

local function key(...)
  return 'restrap:' .. table.concat({...}, ':')
end

local function field(id, name)
  return call('HGET', key('job', id), name)
end

local function is_active(id)
  local status = field(id, 'status')
  return status == 'queued' or status == 'running'
end

local function count(name, amount)
  call('HINCRBYFLOAT', key('counts'), name, amount or 1)
end

-- After a second, by when any process that was still writing there has been stopped.
local function discard(folder)
  call('ZADD', key('garbage'), now + 1000, folder)
end

local function release_folder(folder)
  if call('HINCRBY', key('holds'), folder, -1) <= 0 then
    call('HDEL', key('holds'), folder)
    discard(folder)
  end
end

local function publish_change(id)
  call('HINCRBY', key('job', id), 'revision', 1)
  call('PUBLISH', key('changes'), id)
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

local function end_job(id, status, problem)
  local job = key('job', id)
  set_status(id, status)
  call('HSET', job, 'finished_at', now)
  if problem then call('HSET', job, 'error', problem) end
  call('ZADD', key('ended'), now, id)
  call('ZREM', key('ready'), id)
  call('ZREM', key('deadlines'), id)
  call('UNLINK', key('steps', id), key('work', id))
  if tonumber(field(id, 'planned')) > 0 then discard('jobs/' .. id .. '/work') end
  local table_folder = field(id, 'table')
  if table_folder then release_folder(table_folder) end
end

-- A job drops one level each time that its work so far quadruples, and each level is first come,
-- first served. So short jobs pass long ones, and yet a worker seldom has to switch tables.
local function schedule(id)
  if call('LLEN', key('steps', id)) == 0 then return call('ZREM', key('ready'), id) end
  local serial, seconds = unpack(call('HMGET', key('job', id), 'serial', 'seconds'))
  local level = math.floor(math.log(1 + 3 * seconds) / math.log(4))
  call('ZADD', key('ready'), level * 2 ^ 44 + serial, id)
end

-- A slot is named <code>:<worker>:<number>, and the holder of a lease <worker>:<pid>.
local function live_slots()
  return call('ZRANGEBYSCORE', key('slots'), now, '+inf')
end

-- How many processes are alive, and how many of those hold a lease. A dead one's may still stand.
local function processes()
  local slots, workers, busy = live_slots(), {}, 0
  for _, slot in ipairs(slots) do workers[string.match(slot, ':([^:]+)')] = true end
  for _, holder in ipairs(call('HKEYS', key('leases'))) do
    if workers[string.match(holder, '^[^:]+')] then busy = busy + 1 end
  end
  return #slots, busy
end

-- How many more Celery messages it takes to put every idle process to work.
local function wakeups()
  if call('ZCARD', key('ready')) == 0 then return 0 end
  local alive, busy = processes()
  local idle, steps = alive - busy, 0
  for _, id in ipairs(call('ZRANGE', key('ready'), 0, math.max(idle, 0))) do
    steps = steps + call('LLEN', key('steps', id))
  end
  return math.max(0, math.min(idle, steps) - call('LLEN', key('doorbell')))
end

-- Ids that are in every one of the indexes, newest first, each followed by its serial number.
function op.page(a)
  local indexes, found, before = {}, {}, a.before
  for i, name in ipairs(a.indexes) do indexes[i] = key(name) end
  table.sort(indexes, function(x, y) return call('ZCARD', x) < call('ZCARD', y) end)
  repeat
    local batch = call(
      'ZREVRANGEBYSCORE', indexes[1], '(' .. before, '-inf', 'WITHSCORES', 'LIMIT', 0, 256)
    for i = 1, #batch, 2 do
      local wanted = #found < a.limit
      for j = 2, #indexes do wanted = wanted and call('ZSCORE', indexes[j], batch[i]) end
      if wanted then found[#found + 1] = {batch[i], batch[i + 1]} end
      before = batch[i + 1]
    end
  until #batch == 0 or #found >= a.limit
  return found
end

-- A folder about to be written is garbage until a record claims it, so a crash leaves no litter.
function op.expect_folder(a)
  call('ZADD', key('garbage'), now + 24 * 3600 * 1000, a.folder)
end

function op.garbage()
  return call('ZRANGEBYSCORE', key('garbage'), '-inf', now, 'LIMIT', 0, 500)
end

function op.discard(a)
  discard(a.folder)
end

function op.statistics()
  local alive, busy = processes()
  return {alive, busy, call('HGETALL', key('counts'))}
end
