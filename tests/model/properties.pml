/* What must hold. A failed search names the variable of the assertion that it broke. */

hidden byte freed_early, leaked, stuck;

/* -DONLY=variable overlooks the other two. */
#ifdef ONLY
#define refute(broken) assert(!(broken && ONLY))
#else
#define refute(broken) assert(!broken)
#endif

/* Safety, checked whenever a block becomes free and so can be reused: no live process holds it, no
 * frame that can still be delivered names it, and neither does a record still to be read. */
inline check_unused(which) {
  for (k : 0 .. ACCOUNTS - 1) {
    freed_early =
        held(k, which) > 0 ||
        ring[k] ?? [eval(which)] || (unpublished[k] == which && accepts_frames(k)) ||
        (account[k] != retired &&
         (journal[k] ?? [_, eval(which), _] || queue[k] ?? [_, eval(which), _]));
    refute(freed_early)
  }
}

/* Checked when nothing more can happen, so every handle has been dropped: every block is free, a
 * account whose link has ended is retired, and no holder waits for room in its journal. */
inline check_settled() {
  for (i : 0 .. BLOCKS - 1) {
    leaked = alive[OWNER] && !free[i];
    refute(leaked)
  }
  for (k : 0 .. ACCOUNTS - 1) {
    leaked = has_account(k) && !link_up[k];
    refute(leaked);
    stuck = len(queue[k]) > 0 || (holding[k] == accepting && len(journal[k]) == JOURNAL);
    refute(stuck)
  }
  skip
}
