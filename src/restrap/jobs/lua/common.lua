-- Every change of state is one call of one function in `op`, so it is atomic. These files are
-- joined into one script, this one first. Nothing here is a user's own text or data, which are all
-- in storage. The keys, all under `restrap:`:
--
--   job:<id>                 hash    the job's state
--   error:<id>               string  why it failed, where the cause was the service's
--   steps:<id>               list    its unclaimed steps: 'plan', or a chunk's number
--   work:<id>                hash    the files of its chunks and parts, and each step's lost attempts
--   jobs:<owner>             zset    job ids by serial number, and the same under :status:<status>
--   retries:<owner>          hash    an Idempotency-Key's hash -> job id
--   waiting                  set     owners with an unclaimed step
--   ready:<owner>            zset    their jobs that have one, by lane and then serial number
--   usage, usage:<owner>     hash    the time that each owner, and each of an owner's lanes, has had
--   leases                   hash    worker process -> the step that it holds
--   slots                    zset    worker processes, by when they count as gone
--   deadlines, ended         zset    jobs by when they time out, and by when they ended
--   webhook:<id>             hash    an ending that its receiver has yet to accept
--   webhooks:<owner>         zset    those, as <receiver>:<id>, by when they are due
--   dataset:<owner>:<id>     hash    the dataset's record
--   datasets:<owner>         zset    dataset ids by serial number
--   used                     zset    datasets by when they were last used
--   segments:<list>          hash    the files of the search index of jobs:<owner> or datasets:<owner>
--   stale:<noun>             hash    <owner>:<segment> -> its last change, until its file has that
--   holds                    hash    a dataset's folder -> how many records and jobs need it
--   garbage                  zset    folders of storage, by when they may be deleted
--   counts                   hash    counters for Prometheus
--   doorbell                 list    Celery's queue of wake-ups
--   format, migrating        string  the data's version, and whether some is still in an older one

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

-- Does nothing, so it tells whether Redis would take a new record.
function op.probe()
end

-- Marks a new Redis with this format. Format 1 did not always mark its own.
function op.format(a)
  call('SET', key('format'), call('EXISTS', key('serial')) == 1 and 1 or a.format, 'NX')
end
