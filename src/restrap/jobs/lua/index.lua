-- The search index's files, one for each segment of a list's serial numbers. See index.py.

local SEGMENT = 2048

-- For whenever the list, such as jobs:<owner>, gains or loses this serial number.
local function mark_stale(list, serial)
  local noun, owner = string.match(list, '([^:]+):(.+)')
  local segment = math.floor(serial / SEGMENT)
  call('HSETNX', key('segments', list), segment, '')
  call('HSET', key('stale', noun), owner .. ':' .. segment, call('INCR', key('changes_made')))
end

-- {number, file, last change or ''} for each segment that has serial numbers under `before`.
function op.segments(a)
  local flat, found = call('HGETALL', key('segments', a.noun, a.owner)), {}
  for i = 1, #flat, 2 do
    if not a.before or flat[i] * SEGMENT < a.before then
      local change = call('HGET', key('stale', a.noun), a.owner .. ':' .. flat[i])
      found[#found + 1] = {flat[i], flat[i + 1], change or ''}
    end
  end
  return found
end

-- The segment's ids, each with its serial number if asked. One string is read faster than thousands.
function op.members(a)
  local first = a.segment * SEGMENT
  local query = {key(a.list), first, first + SEGMENT - 1, a.serials and 'WITHSCORES' or nil}
  return table.concat(call('ZRANGEBYSCORE', unpack(query)), ' ')
end

-- The segment's new file, which has every change up to `change`. With none, the segment is empty.
function op.keep_segment(a)
  local stale, name = key('stale', a.noun), a.owner .. ':' .. a.segment
  local last = call('HGET', stale, name)
  if not last or (not a.folder and last ~= a.change) then
    if a.folder then discard(a.folder) end
    return
  end
  local segments = key('segments', a.noun, a.owner)
  local old = string.match(call('HGET', segments, a.segment) or '', '(.+)/')
  if old then discard(old) end
  if a.folder then
    call('ZREM', key('garbage'), a.folder)
    call('HSET', segments, a.segment, a.file)
  else
    call('HDEL', segments, a.segment)
  end
  if last == a.change then call('HDEL', stale, name) end
end

function op.lose_segment(a)
  mark_stale(a.noun .. ':' .. a.owner, a.segment * SEGMENT)
end
