-- What a worker does to a job. A process (the holder) works on one step at a time, under a lease,
-- and its commit counts only while the lease stands.

local SLOT_LIFETIME = 4000
-- A lease that runs out is seldom its step's fault, so it costs only part of an attempt.
local EXPIRY_PENALTY = 0.25

local function all_leases()
  local flat, leases = call('HGETALL', key('leases')), {}
  for i = 1, #flat, 2 do leases[flat[i]] = cjson.decode(flat[i + 1]) end
  return leases
end

local function fail(id, problem)
  end_job(id, 'failed', problem)
  count('ended:failed')
end

local function fail_overdue()
  local overdue = call('ZRANGEBYSCORE', key('deadlines'), '-inf', now)
  for _, id in ipairs(overdue) do fail(id, field(id, 'timeout_error')) end
end

-- Ends the holder's lease, and returns it if its job still wants the step.
local function take_lease(holder)
  local encoded = call('HGET', key('leases'), holder)
  if not encoded then return nil end
  call('HDEL', key('leases'), holder)
  local lease = cjson.decode(encoded)
  if not is_active(lease.job) or field(lease.job, 'code') ~= lease.code then return nil end
  call('HINCRBYFLOAT', key('job', lease.job), 'seconds', (now - lease.since) / 1000)
  return lease
end

-- Puts the holder's step back, unless it has now used up its attempts. Returns the job's id.
local function requeue(holder, penalty, a)
  local lease = take_lease(holder)
  if not lease then return false end
  local step = lease.step == 'plan' and 'plan' .. field(lease.job, 'planned') or lease.step
  if penalty > 0 then count('lost') end
  local lost = call('HINCRBYFLOAT', key('work', lease.job), 'lost:' .. step, penalty)
  if penalty > 0 and tonumber(lost) >= a.attempts then
    fail(lease.job, a.problem)
  else
    call('LPUSH', key('steps', lease.job), lease.step)
    schedule(lease.job)
  end
  return lease.job
end

local function live_codes()
  local codes = {}
  for _, slot in ipairs(live_slots()) do codes[string.match(slot, '^[^:]+')] = true end
  return codes
end

-- Parts made by other code may not fit this code's, so a job stays with the workers that began
-- it while any are left, and then starts again.
local function next_job(code)
  local codes
  for rank = 0, call('ZCARD', key('ready')) - 1 do
    local id = call('ZRANGE', key('ready'), rank, rank)[1]
    local theirs = field(id, 'code')
    if not theirs or theirs == code then return id end
    codes = codes or live_codes()
    if not codes[theirs] then return id end
  end
end

local function start_afresh(id, code)
  for holder, lease in pairs(all_leases()) do
    if lease.job == id then call('HDEL', key('leases'), holder) end
  end
  call('UNLINK', key('steps', id), key('work', id))
  call('RPUSH', key('steps', id), 'plan')
  call('HSET', key('job', id), 'code', code, 'planned', 0, 'finished', 0, 'progress', 0)
  if call('HSETNX', key('job', id), 'started_at', now) == 1 then
    local timeout = field(id, 'timeout')
    if timeout then call('ZADD', key('deadlines'), now + timeout * 1000, id) end
    count('waited_seconds', (now - field(id, 'created_at')) / 1000)
    count('started')
  end
  set_status(id, 'running')
end

function op.claim(a)
  requeue(a.holder, 0, a)
  local id = next_job(a.code)
  if not id then return false end
  if field(id, 'code') ~= a.code then start_afresh(id, a.code) end
  local step = call('LPOP', key('steps', id))
  schedule(id)
  local lease = {job = id, step = step, code = a.code, since = now, expires = now + a.lease * 1000}
  call('HSET', key('leases'), a.holder, cjson.encode(lease))
  local planned, finished = unpack(call('HMGET', key('job', id), 'planned', 'finished'))
  return {id, planned, finished, call('HGET', key('work', id), 'chunk:' .. step) or '', wakeups()}
end

-- Wraps a commit so that it happens only under a standing lease. It answers 1 if it did.
local function commit(apply)
  return function(a, payload)
    fail_overdue()
    local lease = take_lease(a.holder)
    if not lease then return 0 end
    count('steps')
    count('worked_seconds', (now - lease.since) / 1000)
    apply(lease.job, a, payload, lease.step)
    return 1
  end
end

local function advance(id, progress)
  call('HSET', key('job', id), 'progress', math.max(progress, tonumber(field(id, 'progress'))))
  schedule(id)
  publish_change(id)
end

-- The payload is the checked spec, then the parts that the planner made itself, then the chunks.
op.commit_plan = commit(function(id, a, payload)
  local number = tonumber(field(id, 'planned'))
  call('HSET', key('job', id), 'spec', payload[1], 'finished', number + a.parts)
  for i = 2, #payload do
    local is_part = i <= 1 + a.parts
    call('HSET', key('work', id), (is_part and 'part:' or 'chunk:') .. number, payload[i])
    if not is_part then call('RPUSH', key('steps', id), number) end
    number = number + 1
  end
  call('HSET', key('job', id), 'planned', number)
  advance(id, a.progress)
end)

op.commit_part = commit(function(id, a, payload, step)
  call('HSET', key('work', id), 'part:' .. step, payload[1])
  call('HDEL', key('work', id), 'chunk:' .. step)
  if call('HINCRBY', key('job', id), 'finished', 1) == tonumber(field(id, 'planned')) then
    call('RPUSH', key('steps', id), 'plan')
  end
  advance(id, a.progress)
end)

op.succeed = commit(function(id, _, payload)
  call('HSET', key('job', id), 'progress', 1, unpack(payload))
  end_job(id, 'succeeded')
  count('ended:succeeded')
end)

-- The job is named, since what the watchdog knows of a holder may be a moment old.
function op.fail(a)
  local encoded = call('HGET', key('leases'), a.holder)
  if encoded and cjson.decode(encoded).job == a.id and take_lease(a.holder) then
    fail(a.id, a.problem)
  end
end

function op.requeue(a)
  return requeue(a.holder, a.penalty, a)
end

local function slot(a, number)
  return a.code .. ':' .. a.worker .. ':' .. number
end

local function register_slots(a)
  local expires = tonumber(call('ZSCORE', key('slots'), slot(a, 1)) or 0)
  if expires > now + SLOT_LIFETIME * 0.7 then return end
  call('ZREMRANGEBYSCORE', key('slots'), '-inf', now)
  for number = 1, a.slots do call('ZADD', key('slots'), now + SLOT_LIFETIME, slot(a, number)) end
end

function op.leave(a)
  for number = 1, a.slots do call('ZREM', key('slots'), slot(a, number)) end
end

-- Renews the leases of one worker's living processes, and takes back those of anyone's dead ones.
-- Returns {holder, job, whether the job still wants it} for each one renewed, the jobs that lost
-- a step, the messages to send, and whether there is a step that this worker could claim.
function op.heartbeat(a)
  local living, held, lost = {}, {}, {}
  for _, holder in ipairs(a.holders) do living[holder] = true end
  register_slots(a)
  fail_overdue()
  for holder, lease in pairs(all_leases()) do
    if living[holder] then
      if lease.expires < now + a.lease * 800 then
        lease.expires = now + a.lease * 1000
        call('HSET', key('leases'), holder, cjson.encode(lease))
      end
      held[#held + 1] = {holder, lease.job, is_active(lease.job) and 1 or 0}
    elseif string.match(holder, '^[^:]+') == a.worker then
      lost[#lost + 1] = requeue(holder, 1, a) or nil
    elseif lease.expires < now then
      lost[#lost + 1] = requeue(holder, EXPIRY_PENALTY, a) or nil
    end
  end
  return {held, lost, wakeups(), next_job(a.code) and 1 or 0}
end
