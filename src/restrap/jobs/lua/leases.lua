-- What a worker does to a job. A process (the holder) works on one step at a time, under a lease,
-- and its commit counts only while the lease stands.

local SLOT_LIFETIME = 4000
-- A lease that runs out is seldom its step's fault, so it costs only part of an attempt.
local EXPIRY_PENALTY = 0.25

local function fail_overdue()
  local overdue = call('ZRANGEBYSCORE', key('deadlines'), '-inf', now)
  for _, id in ipairs(overdue) do end_job(id, 'failed', field(id, 'timeout_error')) end
end

-- Ends the holder's lease, and returns it if its job still wants the step. A token names one
-- lease, so that a call which comes late, or twice, never passes for that of another step.
local function take_lease(holder, token)
  local encoded = call('HGET', key('leases'), holder)
  local lease = encoded and cjson.decode(encoded)
  if not lease or (token and token ~= lease.token) then return nil end
  call('HDEL', key('leases'), holder)
  if not is_active(lease.job) then
    op.tidy_job({id = lease.job})  -- A process that was killed cannot ask for this itself.
    return nil
  end
  charge(lease)
  return lease
end

-- Puts the holder's step back, unless it has now used up its attempts. Returns the job's id.
local function requeue(holder, token, penalty, a)
  local lease = take_lease(holder, token)
  if not lease then return false end
  local step = lease.step == 'plan' and 'plan' .. field(lease.job, 'planned') or lease.step
  if penalty > 0 then count('lost') end
  local lost = call('HINCRBYFLOAT', key('work', lease.job), 'lost:' .. step, penalty)
  if penalty > 0 and tonumber(lost) >= a.attempts then
    end_job(lease.job, 'failed', a.problem)
  else
    call('LPUSH', key('steps', lease.job), lease.step)
    schedule(lease.job)
  end
  return lease.job
end

local function forget_work(id)
  for holder, lease in pairs(all_leases()) do
    if lease.job == id then call('HDEL', key('leases'), holder) end
  end
  call('UNLINK', key('steps', id), key('work', id))
  call('RPUSH', key('steps', id), 'plan')
  call('HSET', key('job', id), 'planned', 0, 'finished', 0, 'progress', 0)
end

local function start_afresh(id, code)
  forget_work(id)
  call('HSET', key('job', id), 'code', code)
  if call('HSETNX', key('job', id), 'started_at', now) == 1 then
    local timeout = field(id, 'timeout')
    if timeout then call('ZADD', key('deadlines'), now + timeout * 1000, id) end
    count('waited_seconds', (now - field(id, 'created_at')) / 1000)
    count('started')
  end
  set_status(id, 'running')
end

-- A process asks to `stay` with a job that took long to open. Only a short job comes before that.
function op.claim(a)
  requeue(a.holder, nil, 0, a)
  local id, free = opening(a)
  if not id or free < 0 then return false end
  local may_stay = a.stay and free > 0 and lane_of(id) > 0
  if may_stay and field(a.stay, 'code') == a.code and call('LLEN', key('steps', a.stay)) > 0 then
    id = a.stay
  end
  if field(id, 'code') ~= a.code then start_afresh(id, a.code) end
  local owner, planned, finished = unpack(
    call('HMGET', key('job', id), 'owner', 'planned', 'finished'))
  local lease = {job = id, step = call('LPOP', key('steps', id)), token = a.token, owner = owner,
    lane = lane_of(id), since = now, expires = now + a.lease * 1000}
  schedule(id)
  begin_turn(owner, lease.lane)
  call('HSET', key('leases'), a.holder, cjson.encode(lease))
  local chunks, first = unpack(call('HMGET', key('work', id), 'chunks', 'first'))
  local place = lease.step == 'plan' and -1 or lease.step - first
  return {id, planned, finished, chunks or '', place, wakeups()}
end

-- Wraps a commit so that it happens only under a standing lease. It answers 1 if it did.
local function commit(apply)
  return function(a, payload)
    fail_overdue()
    local lease = take_lease(a.holder, a.token)
    if not lease then return 0 end
    count('steps')
    count('worked_seconds', (now - lease.since) / 1000)
    if a.spec then call('HSET', key('job', lease.job), 'spec', a.spec) end
    apply(lease.job, a, payload, lease.step)
    return 1
  end
end

local function advance(id, progress)
  call('HSET', key('job', id), 'progress', math.max(progress, tonumber(field(id, 'progress'))))
  schedule(id)
  publish_change(id)
end

-- The payload is the files of the parts that the planner made itself. The chunks share one file.
op.commit_plan = commit(function(id, a, payload)
  local planned = tonumber(field(id, 'planned'))
  for i, file in ipairs(payload) do call('HSET', key('work', id), 'part:' .. planned + i - 1, file) end
  local first = planned + #payload
  call('HSET', key('work', id), 'chunks', a.chunks, 'first', first)
  for number = first, first + a.count - 1 do call('RPUSH', key('steps', id), number) end
  call('HSET', key('job', id), 'finished', first, 'planned', first + a.count)
  advance(id, a.progress)
end)

op.commit_part = commit(function(id, a, _, step)
  call('HSET', key('work', id), 'part:' .. step, a.part)
  if call('HINCRBY', key('job', id), 'finished', 1) == tonumber(field(id, 'planned')) then
    call('RPUSH', key('steps', id), 'plan')
  end
  advance(id, a.progress)
end)

op.finish = commit(function(id, a)
  call('HSET', key('job', id), 'outcome', a.outcome)
  if a.status == 'succeeded' then call('HSET', key('job', id), 'progress', 1) end
  end_job(id, a.status)
end)

-- For a job whose chunks or parts were lost: its request is enough to make them again.
op.restart = commit(function(id, a)
  count('lost')
  if call('HINCRBY', key('job', id), 'restarts', 1) > a.attempts then
    return end_job(id, 'failed', a.problem)
  end
  forget_work(id)
  advance(id, 0)
end)

-- Needs no storage, so the problem must quote nothing of the user's.
op.fail = commit(function(id, a)
  end_job(id, 'failed', a.problem)
end)

function op.requeue(a)
  return requeue(a.holder, a.token, a.penalty, a)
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
-- Returns those that it renewed, the jobs that lost a step, how many of its idle processes could
-- claim one, and the holder of a slow step on the spare, if a quick job is waiting for that.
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
      held[#held + 1] = {holder, lease.job, lease.token, now - lease.since,
        is_active(lease.job) and 1 or 0, field(lease.job, 'timeout') and 1 or 0}
    elseif worker_of(holder) == a.worker then
      lost[#lost + 1] = requeue(holder, nil, 1, a) or nil
    elseif lease.expires < now then
      lost[#lost + 1] = requeue(holder, nil, EXPIRY_PENALTY, a) or nil
    end
  end
  local id, free, newest = opening(a)
  local wanted = id and free >= 0 and unclaimed_steps(math.max(free, 1)) or 0
  return {held, lost, wanted, id and free < 0 and newest or ''}
end
