-- Which step is run next.
--
-- Owners share the processes evenly. So do the lanes of each owner, and each lane is first come,
-- first served. A job moves to the next lane whenever its work so far quadruples. So short jobs
-- pass long ones, none starves, and yet a process seldom has to switch tables.
--
-- A step cannot be paused, so slow ones could hold every process of a worker. One spare process
-- then runs the jobs whose steps are quick.

local SLOW_STEP = 1500
-- A job whose last step was slow is this many lanes further on, where the spare does not look.
local SLOW_LANES = 32
local LANE_WIDTH = 2 ^ 44
-- What someone had while nobody else wanted it counts against them only this far.
local LONGEST_DEBT = 5000

local function all_leases()
  local flat, leases = call('HGETALL', key('leases')), {}
  for i = 1, #flat, 2 do leases[flat[i]] = cjson.decode(flat[i + 1]) end
  return leases
end

-- A slot is named <code>:<worker>:<number>, and the holder of a lease <worker>:<pid>.
local function live_slots()
  return call('ZRANGEBYSCORE', key('slots'), now, '+inf')
end

local function worker_of(holder)
  return string.match(holder, '^[^:]+')
end

local function lane_of(id)
  local seconds, slow = unpack(call('HMGET', key('job', id), 'seconds', 'slow'))
  return math.floor(math.log(1 + 3 * seconds) / math.log(4)) + (slow == '1' and SLOW_LANES or 0)
end

-- Puts the job in its place among the ready ones, or takes it out if it has no unclaimed step.
local function schedule(id)
  local owner, serial = unpack(call('HMGET', key('job', id), 'owner', 'serial'))
  if call('LLEN', key('steps', id)) > 0 then
    call('ZADD', key('ready', owner), lane_of(id) * LANE_WIDTH + serial, id)
    call('SADD', key('waiting'), owner)
  else
    call('ZREM', key('ready', owner), id)
    if call('ZCARD', key('ready', owner)) == 0 then call('SREM', key('waiting'), owner) end
  end
end

-- Start-time fair queuing (Goyal, Vin and Cheng, 1996). The field ':' is the virtual clock.
local function usage(account, name)
  local used, clock = unpack(call('HMGET', account, name, ':'))
  clock = tonumber(clock or 0)
  return math.min(tonumber(used or 0), clock + LONGEST_DEBT), clock
end

local function begin_turn(owner, lane)
  for account, name in pairs({[key('usage')] = owner, [key('usage', owner)] = lane}) do
    local start = math.max(usage(account, name))
    call('HSET', account, name, start, ':', start)
  end
end

local function charge(lease)
  local spent = math.max(now - lease.since, 1)
  call('HINCRBY', key('usage'), lease.owner, spent)
  call('HINCRBY', key('usage', lease.owner), lease.lane, spent)
  call('HINCRBYFLOAT', key('job', lease.job), 'seconds', spent / 1000)
  call('HSET', key('job', lease.job), 'slow', spent >= SLOW_STEP and 1 or 0)
end

-- The job of the name that holds the fewest processes, and then of that which has had least time.
local function fairest(account, names, jobs, held)
  local best, fewest, least
  for _, name in ipairs(names) do
    local holds, used = held[account .. '/' .. name] or 0, usage(account, name)
    if not best or holds < fewest or (holds == fewest and used < least) then
      best, fewest, least = name, holds, used
    end
  end
  return best and jobs[best]
end

-- The owner's lanes below `limit` that have a suitable job, and the first such job of each.
local function lanes_of(owner, limit, suits)
  local lanes, jobs, from = {}, {}, 0
  while true do
    local id, score = unpack(call('ZRANGEBYSCORE', key('ready', owner), from,
      limit * LANE_WIDTH - 1, 'WITHSCORES', 'LIMIT', 0, 1))
    if not id then return lanes, jobs end
    from = score + 1
    if suits(id) then
      local lane = math.floor(score / LANE_WIDTH)
      lanes[#lanes + 1], jobs[lane], from = lane, id, (lane + 1) * LANE_WIDTH
    end
  end
end

-- The job that a process with this code should work on next, if there is one.
local function next_job(code, leases, as_spare)
  local held, slow, codes, live = {}, {}, {}, {}
  for _, slot in ipairs(live_slots()) do
    codes[string.match(slot, '^[^:]+')], live[string.match(slot, ':([^:]+)')] = true, true
  end
  for holder, lease in pairs(leases) do
    if live[worker_of(holder)] then
      local owner = key('usage') .. '/' .. lease.owner
      local lane = key('usage', lease.owner) .. '/' .. lease.lane
      held[owner], held[lane] = (held[owner] or 0) + 1, (held[lane] or 0) + 1
      if now - lease.since >= SLOW_STEP then slow[lease.job] = true end
    end
  end
  -- Parts made by other code may not fit this code's, so a job stays with the workers that began
  -- it while any are left, and then starts again.
  local function suits(id)
    local theirs = field(id, 'code')
    return (not theirs or theirs == code or not codes[theirs]) and not (as_spare and slow[id])
  end
  local owners, jobs = {}, {}
  for _, owner in ipairs(call('SMEMBERS', key('waiting'))) do
    local lanes, heads = lanes_of(owner, as_spare and SLOW_LANES or 2 * SLOW_LANES, suits)
    jobs[owner] = fairest(key('usage', owner), lanes, heads, held)
    if jobs[owner] then owners[#owners + 1] = owner end
  end
  return fairest(key('usage'), owners, jobs, held)
end

-- What the worker could begin now: a job if any, how many of its slots are free, and who took its
-- newest lease. With no slot free, there is a job only once every step in hand has proved slow.
local function opening(a)
  local leases, free, newest = all_leases(), a.slots, nil
  for holder, lease in pairs(leases) do
    if worker_of(holder) == a.worker then
      free = free - 1
      if not newest or lease.since > leases[newest].since then newest = holder end
    end
  end
  local can_begin = free > 0 or now - leases[newest].since >= SLOW_STEP
  return can_begin and next_job(a.code, leases, free <= 0) or nil, free, newest
end

-- How many slots are alive, and how many of those hold a lease. A dead one's may still stand.
local function processes()
  local slots, free, busy = live_slots(), {}, 0
  for _, slot in ipairs(slots) do
    local worker = string.match(slot, ':([^:]+)')
    free[worker] = (free[worker] or 0) + 1
  end
  for _, holder in ipairs(call('HKEYS', key('leases'))) do
    local worker = worker_of(holder)
    if (free[worker] or 0) > 0 then free[worker], busy = free[worker] - 1, busy + 1 end
  end
  return #slots, busy
end

local function unclaimed_steps(most)
  local steps = 0
  for _, owner in ipairs(call('SMEMBERS', key('waiting'))) do
    for _, id in ipairs(call('ZRANGE', key('ready', owner), 0, most)) do
      steps = steps + call('LLEN', key('steps', id))
      if steps >= most then return most end
    end
  end
  return steps
end

-- How many more Celery messages it takes to put every idle process to work.
local function wakeups()
  if call('SCARD', key('waiting')) == 0 then return 0 end
  local alive, busy = processes()
  return math.max(0, unclaimed_steps(alive - busy) - call('LLEN', key('doorbell')))
end

function op.statistics()
  local alive, busy = processes()
  return {alive, busy, call('HGETALL', key('counts'))}
end
