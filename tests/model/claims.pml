/* The claims on a pool that outlives its owner's ledger, and the sweeps that give its pages back.
 * transport/src/memory/claims.hpp describes them.
 *
 * One page stands for all, since no rule relates two. The owner holds it at first. Each step is one
 * system call or one access to shared memory, so a process may be stopped or killed between any two.
 *
 *   LENDERS, HOLDERS  for each account, the processes at the two ends of its link; 0 is the owner
 *   ACCOUNTS, PROCESSES  how many of each that makes (at most 4 accounts)
 *   SENDS, KILLS      the most frames and deaths in one history
 *   SHORTAGES         how often a claim may be impossible to make, or no slot be free
 *   SHUTDOWNS         1 if the owner may shut down in good order
 */

/* ---- The rules ----
 *
 * -DWITHOUT=name takes one away. Each line is also a test, as in state.pml.
 */

#define owner_has_an_open_claim     1  /* claims: punched_early */
#define send_the_claim_with_an_account 2  /* claims: punched_early */
#define count_each_open_claim       3  /* claims: punched_early */
#define count_after_locking         4  /* claims: punched_early */
#define give_up_without_a_claim     5  /* claims: punched_early */
#define narrow_after_the_last_frame 6  /* claims: punched_early */
#define mark_before_unlocking       7  /* claims: punched_early */
#define stay_open_without_a_slot    8  /* claims: punched_early */
#define owner_narrows_too           9  /* claims: punched_early */
#define read_the_epoch_first       10  /* claims: punched_early */
#define look_for_open_claims       11  /* claims: punched_early */
#define forget_an_ended_owner      12  /* claims: left_resident */
#define ignore_dead_slots          13  /* claims: left_resident */
#define sweep_after_narrowing      14  /* claims: left_resident */
#define sweep_after_dropping       15  /* claims: left_resident */
#define sweep_after_a_death        16  /* claims: left_resident */

#define RULE(name) (WITHOUT != name)

/* ---- The properties ---- */

#define punched_early 1 /* The page is punched while a live process or a deliverable frame has it. */
#define left_resident 2 /* Nothing more can happen, nobody has the page, and it is still there. */

#ifndef ONLY
#define ONLY 0
#endif
#define CHECK(property, holds) assert((ONLY != 0 && ONLY != property) || (holds))

/* ---- The state ---- */

#define OWNER 0
#define ANY_ACCOUNT(test)    (test(0) || test(1 % ACCOUNTS) || test(2 % ACCOUNTS) || test(3 % ACCOUNTS))
#define ANY_PROCESS(test) (test(0) || test(1 % PROCESSES) || test(2 % PROCESSES) || test(3 % PROCESSES))

byte lender[ACCOUNTS] = { LENDERS };
byte holder[ACCOUNTS] = { HOLDERS };
byte sends = SENDS, kills = KILLS, shortages = SHORTAGES, shutdowns = SHUTDOWNS;

/* In the kernel and in the pool's file. */
bool dead[PROCESSES];
bool owner_locks = RULE(owner_has_an_open_claim);
bool locks[ACCOUNTS];      /* The account's open claim. */
bool marked[PROCESSES]; /* The page's bit in that process's bitmap, which a death leaves set. */
byte epoch;
bool complete = true;
bool punched;

/* How far an account has come. Its claim is the lender's until `usable`, and then the holder's. */
mtype = { fresh, claiming, claimed, usable, ending, marking, exact, stuck_open };
mtype stage[ACCOUNTS] = fresh;
bool in_flight[ACCOUNTS]; /* A frame with the page. */
bool loan[ACCOUNTS];      /* The holder has the page through this account, decoded or not. */

bool owner_holds = true;
mtype ledger = usable; /* Then `marking` and `exact`, as its owner shuts down. */
bool sweep_due[PROCESSES];

#define OWNER_ENDED     (dead[OWNER] || ledger != usable)
#define LOCKS(s)        locks[s]
#define ANY_OPEN        (owner_locks || ANY_ACCOUNT(LOCKS))
#define HAS_OR_AWAITS(s) (!dead[holder[s]] && (loan[s] || in_flight[s]))
#define HELD            ((owner_holds && !dead[OWNER]) || ANY_ACCOUNT(HAS_OR_AWAITS))
#define LENDER_LOAN(t)  (holder[t] == lender[s] && loan[t])
#define LENDER_HOLDS    ((lender[s] == OWNER && owner_holds) || ANY_ACCOUNT(LENDER_LOAN))
#define EXACT_LOAN(t)   (holder[t] == p && loan[t] && (stage[t] == marking || stage[t] == exact))
#define EXACTLY_HELD    ((p == OWNER && owner_holds && ledger != usable) || ANY_ACCOUNT(EXACT_LOAN))
#define ALIVE(q)        !dead[q]

/* A claim has ended and its holder cannot sweep: the others learn of that from the kernel. */
inline tell_everyone() {
  for (i : 0 .. PROCESSES - 1) { sweep_due[i] = !dead[i] && (sweep_due[i] || RULE(sweep_after_a_death)) }
  i = 0
}

inline note_drop() {
  marked[p] = marked[p] && EXACTLY_HELD;
  sweep_due[p] = sweep_due[p] || (OWNER_ENDED && RULE(sweep_after_dropping))
}

proctype lend(byte s) {
  byte i;
  do
  :: d_step { !dead[lender[s]] && stage[s] == fresh && sends > 0 && LENDER_HOLDS ->
       stage[s] = claiming;
       if :: RULE(count_after_locking) -> locks[s] = true :: else -> epoch++ fi }
  :: d_step { !dead[lender[s]] && stage[s] == claiming ->
       stage[s] = claimed;
       if
       :: !RULE(count_after_locking) -> locks[s] = true
       :: !RULE(count_each_open_claim) -> skip
       :: else -> epoch++
       fi }
  :: d_step { !dead[lender[s]] && stage[s] == fresh && sends > 0 && LENDER_HOLDS && shortages > 0 ->
       shortages--; stage[s] = claimed; complete = complete && !RULE(give_up_without_a_claim) }
  :: d_step { !dead[lender[s]] && stage[s] == claimed ->
       stage[s] = usable;
       if
       :: dead[holder[s]] -> locks[s] = false; tell_everyone()
       :: else -> locks[s] = locks[s] && RULE(send_the_claim_with_an_account)
       fi }
  :: d_step { !dead[lender[s]] && stage[s] == usable && sends > 0 && LENDER_HOLDS && !in_flight[s] ->
       sends--; in_flight[s] = true }
  /* The link ends, or the lender says `forget`. No frame follows either. */
  :: d_step { stage[s] == usable && (dead[lender[s]] || (OWNER_ENDED && RULE(forget_an_ended_owner))) ->
       stage[s] = ending }
  od
}

proctype hold(byte s; byte p) {
  do
  :: d_step { !dead[p] && in_flight[s] -> in_flight[s] = false; loan[s] = true }
  :: d_step { !dead[p] && loan[s] -> loan[s] = false; if :: stage[s] == exact || stage[s] == marking -> note_drop() :: else fi }
  :: d_step { !dead[p] && stage[s] == ending && (!in_flight[s] || !RULE(narrow_after_the_last_frame)) ->
       stage[s] = marking;
       if :: RULE(mark_before_unlocking) -> marked[p] = marked[p] || loan[s] :: else -> locks[s] = false fi }
  :: d_step { !dead[p] && stage[s] == marking ->
       stage[s] = exact;
       if :: RULE(mark_before_unlocking) -> locks[s] = false :: else -> marked[p] = marked[p] || loan[s] fi;
       sweep_due[p] = sweep_due[p] || (OWNER_ENDED && RULE(sweep_after_narrowing)) }
  :: d_step { !dead[p] && stage[s] == ending && !in_flight[s] && loan[s] && shortages > 0 ->
       shortages--; stage[s] = stuck_open; locks[s] = locks[s] && RULE(stay_open_without_a_slot) }
  :: d_step { !dead[p] && stage[s] == stuck_open && !loan[s] ->
       stage[s] = exact; locks[s] = false; sweep_due[p] = true }
  od
}

proctype own() {
  byte p = OWNER;
  do
  :: d_step { !dead[p] && owner_holds -> owner_holds = false; note_drop() }
  :: d_step { !dead[p] && shutdowns > 0 ->
       shutdowns--; ledger = marking; marked[p] = owner_holds && RULE(owner_narrows_too) }
  :: d_step { !dead[p] && ledger == marking -> ledger = exact; owner_locks = false; sweep_due[p] = true }
  od
}

/* One process sweeps at a time: sweeps write nothing that other sweeps read. */
proctype sweep() {
  byte p, q, seen;
  bool spared;
  do
  :: atomic {
       if
       :: sweep_due[0] -> p = 0
       :: sweep_due[1 % PROCESSES] -> p = 1 % PROCESSES
       :: sweep_due[2 % PROCESSES] -> p = 2 % PROCESSES
       :: sweep_due[3 % PROCESSES] -> p = 3 % PROCESSES
       fi;
       sweep_due[p] = false; seen = epoch }
     spared = (ANY_OPEN && RULE(look_for_open_claims));
     if :: !RULE(read_the_epoch_first) -> seen = epoch :: else fi;
     do
     :: d_step { !spared && q < PROCESSES ->
          spared = marked[q] && (!dead[q] || !RULE(ignore_dead_slots)); q++ }
     :: spared || q == PROCESSES -> break
     od;
     atomic { spared = spared || epoch != seen || !complete; q = 0; seen = 0 }
     d_step {
       if :: !spared && !dead[p] -> CHECK(punched_early, !HELD); punched = true :: else fi;
       spared = false; p = 0 }
  od
}

inline die(p) {
  kills--; dead[p] = true;
  owner_locks = owner_locks && p != OWNER;
  for (i : 0 .. ACCOUNTS - 1) {
    if
    :: stage[i] == claiming || stage[i] == claimed -> locks[i] = locks[i] && lender[i] != p
    :: else -> locks[i] = locks[i] && holder[i] != p
    fi
  }
  tell_everyone()
}

init {
  byte i;
  atomic {
    run own();
    run sweep();
    for (i : 0 .. ACCOUNTS - 1) { run lend(i); run hold(i, holder[i]) }
    i = 0
  }
  do
  :: d_step { kills > 0 && !dead[0] -> die(0) }
  :: d_step { kills > 0 && !dead[1 % PROCESSES] -> die(1 % PROCESSES) }
  :: d_step { kills > 0 && !dead[2 % PROCESSES] -> die(2 % PROCESSES) }
  :: d_step { kills > 0 && !dead[3 % PROCESSES] -> die(3 % PROCESSES) }
  :: d_step { kills > 0 -> kills = 0 }
  :: timeout ->
       CHECK(left_resident, punched || !OWNER_ENDED || !complete || !ANY_PROCESS(ALIVE));
       break
  od
}
