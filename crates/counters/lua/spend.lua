-- Works out a spend from its meters. It is the twin of `Tariff::spend`, and crates/domain/src/spend/
-- explains both. This file goes in front of decide.lua.
--
-- A tariff is a flat record in the call, written by src/spend_call.rs: the base and the factor of a
-- ceiling on the spend, its number of meters, its number of linear terms and then those, its number of
-- tiered terms and then those.
--
-- A linear term   is a meter, and a factor for its count.
-- A tiered term   is a model; the first, its own and the last of the meters whose units are numbered
--                 together; whether the first of them is unbilled; its group, or false; a number of
--                 tiers, and then those.
-- A tier          is its last unit, its price and its flat fee. A package has one tier, which is its
--                 free units, its price and its size.
--
-- All prices are in ticks, and no term is negative. So whatever is too large to be exact is capped.

-- How many of the steps after unit `from` up to `to` must be paid for. `paid` lists the ranges that the
-- term's group has paid for, which never overlap, and gains this one.
local function unpaid_steps(paid, unbilled, from, to, size, price)
  if unbilled > from then
    local begun = math.min(unbilled, to) - from
    from = from + begun + -begun % size
  end
  local count = (to - from) / size
  if paid then
    local new = { from = from, to = to, size = size, price = price }
    for _, old in ipairs(paid) do
      local overlap = math.min(to, old.to) - math.max(from, old.from)
      if overlap > 0 and old.size == size and old.price == price and (old.from - from) % size == 0 then
        count = count - overlap / size
        new.from, new.to, old.to = math.min(new.from, old.from), math.max(new.to, old.to), old.from
      end
    end
    paid[#paid + 1] = new
  end
  return count
end

-- `counts` ends with the counts of the tariff's meters, at position `last`.
local function spend_of(call, at, counts, last)
  local base, spend, paid_by_group = last - call[at + $TARIFF_METER_COUNT], 0, nil
  at = at + $TARIFF_LINEAR_COUNT
  for _ = 1, call[at] do
    spend, at = spend + counts[base + call[at + (1 + $LINEAR_METER)]] * call[at + (1 + $LINEAR_FACTOR)], at + $LINEAR_WIDTH
  end
  local term_count = call[at + 1]
  at = at + 2
  for _ = 1, term_count do
    local model, first, own, group = call[at + $TERM_MODEL], base + call[at + $TERM_FIRST], base + call[at + $TERM_OWN], call[at + $TERM_GROUP]
    local before, unbilled, paid = 0, call[at + $TERM_HAS_UNBILLED] and counts[first] or 0, nil
    for meter = first, own - 1 do
      before = before + counts[meter]
    end
    before = before < $MAX_TICKS and before or $MAX_TICKS
    local after = before + counts[own] < $MAX_TICKS and before + counts[own] or $MAX_TICKS
    if group then
      paid_by_group = paid_by_group or {}
      paid = paid_by_group[group] or {}
      paid_by_group[group] = paid
    end

    local tiers = at + $TERM_TIERS
    local next_term = tiers + $TIER_WIDTH * call[at + $TERM_TIER_COUNT]
    if model == $MODEL_PACKAGE then
      local free, price, size = call[tiers + $PACKAGE_FREE], call[tiers + $PACKAGE_PRICE], call[tiers + $PACKAGE_SIZE]
      if after > before and after > free then
        local from = before > free and before - (before - free) % size or free
        spend = spend + price * unpaid_steps(paid, unbilled, from, after + (free - after) % size, size, price)
      end
    else
      -- The month's total picks the tier of a volume charge.
      local reached, floor = after, 0
      for meter = own + 1, model == $MODEL_VOLUME and base + call[at + $TERM_LAST] or own do
        reached = reached + counts[meter]
      end
      reached = reached < $MAX_TICKS and reached or $MAX_TICKS
      for tier = tiers, next_term - 1, $TIER_WIDTH do
        local top, flat_fee, count = call[tier + $TIER_TOP], call[tier + $TIER_FLAT_FEE], 0
        if model == $MODEL_GRADUATED then
          count = (after < top and after or top) - (before > floor and before or floor)
        elseif reached <= top then
          count = after - before
        end
        if count > 0 then
          spend = spend + count * call[tier + $TIER_PRICE]
          if flat_fee > 0 then
            spend = spend + flat_fee * unpaid_steps(paid, unbilled, floor, top, top - floor, flat_fee)
          end
        end
        if reached <= top then
          break
        end
        floor = top
      end
    end
    at = next_term
  end
  return spend < $MAX_TICKS and spend or $MAX_TICKS
end

