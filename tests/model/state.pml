/* ---- The size of the search, from search.sh ----
 *
 *   LENDERS, HOLDERS  for each account, the processes at the two ends of its link; 0 is the owner
 *   ACCOUNTS, PROCESSES  how many of each that makes (at most 4 accounts)
 *   BLOCKS            blocks in the pool (at most 2)
 *   JOURNAL           records in a journal that is at its limit
 *   SENDS, KILLS, CUTS, SHORTAGES, REUSES
 *                     the most frames, deaths, links ended between the living, full descriptor
 *                     tables and reallocations in one history
 *   SHUTDOWNS         1 if the owner may shut down in good order
 */

#define OWNER 0
#define NONE  255

#define ANY_ACCOUNT(test)  (test(0) || test(1 % ACCOUNTS) || test(2 % ACCOUNTS) || test(3 % ACCOUNTS))
#define ANY_BLOCK(test) (test(0) || test(1 % BLOCKS))

/* Another account of the same holder, when the first two accounts are its. */
#define TWIN(s) (1 - s)

byte lender[ACCOUNTS] = { LENDERS };
byte holder[ACCOUNTS] = { HOLDERS };
byte sends = SENDS, kills = KILLS, cuts = CUTS, shortages = SHORTAGES, reuses = REUSES;
byte shutdowns = SHUTDOWNS;

/* ---- The rules ----
 *
 * -DWITHOUT=name takes one away. Each line is also a test: its comment names the search in
 * search.sh that must then fail, and the property that it must find broken.
 */

#define tell_holder_first              1  /* relay: leaked */
#define lend_after_both_introductions  2  /* relay: freed_early */
#define lend_in_the_holding_journal    3  /* twin: freed_early */
#define lend_before_publishing         4  /* relay: freed_early */
#define never_queue_a_lend             5  /* relay: freed_early */
#define publish_what_was_lent          6  /* relay: leaked */
#define return_through_a_account          7  /* back: freed_early */
#define receive_before_reading         8  /* relay: leaked */
#define queue_in_order                 9  /* relay: leaked */
#define shut_link_first               10  /* relay: leaked */
#define receive_before_sealing        11  /* relay: leaked */
#define seal_when_the_link_ends       12  /* relay: leaked */
#define seal_atomically               13  /* relay: leaked */
#define accept_nothing_after_seal     14  /* relay: freed_early */
#define stop_writing_to_a_dead_owner  15  /* relay: stuck */
#define counts_are_signed             16  /* relay: leaked */
#define drain_peer_socket_on_unknown_account    17  /* relay: freed_early */
#define wait_for_descriptors          18  /* relay: freed_early */
#define apply_seal_when_complete      19  /* two_blocks: freed_early */
#define ignore_loans_to_sealed_account   20  /* relay: leaked */
#define read_on_after_seal            21  /* relay: freed_early */
#define peer_socket_outlives_links           22  /* relay: freed_early */
#define close_peer_socket_on_hang_up         23  /* relay: leaked */
#define drain_journal_before_retiring 24  /* relay: freed_early */
#define retire_on_hang_up             25  /* relay: leaked */
#define stop_at_account_turned_away      26  /* shutdown: freed_early */

#ifndef WITHOUT
#define WITHOUT 0
#endif
#define RULE(name) (WITHOUT != name)

/* ---- In the kernel or in shared memory ---- */

mtype = { lend, drop, hold, seal };

bool alive[PROCESSES] = true;
bool table_full[PROCESSES];                           /* It cannot receive a descriptor now. */
bool link_up[ACCOUNTS] = true;
bool offered[ACCOUNTS];                                  /* An introduction waits in the link. */
chan peer_socket = [ACCOUNTS] of { byte };                      /* Accounts being introduced to the owner. */
bool locked;                                          /* The peer socket takes no more of them. */
chan ring[ACCOUNTS] = [SENDS] of { byte };               /* Frames, each naming one block. */
chan journal[ACCOUNTS] = [JOURNAL] of { mtype, byte, byte };  /* Kind, block, and a lend's account. */

/* ---- Private to an account's lender ---- */

bool told_holder[ACCOUNTS], told_owner[ACCOUNTS];
byte unpublished[ACCOUNTS] = NONE;                       /* Lent, and its frame not yet written. */

/* ---- Private to an account's holder ---- */

mtype = { absent, accepting, listing, finished };

mtype holding[ACCOUNTS] = absent;
byte handles[ACCOUNTS * BLOCKS];
chan queue[ACCOUNTS] = [2 * SENDS + 1] of { mtype, byte, byte };

#define held(s, b) handles[(s) * BLOCKS + (b)]
#define accepts_frames(s) \
  (holding[s] != finished || (alive[holder[s]] && !RULE(accept_nothing_after_seal)))

/* ---- Private to the owner ---- */

/* The owner cannot tell `retired` from `unknown`; only the properties do. */
mtype = { unknown, open, sealed, retired };

mtype account[ACCOUNTS] = unknown;
short counts[ACCOUNTS * BLOCKS];
byte lists[ACCOUNTS * BLOCKS];                           /* The holds of a seal still incomplete. */
bool owned[BLOCKS] = true;                            /* It has a handle of its own. */
bool free[BLOCKS];

#define count(s, b)    counts[(s) * BLOCKS + (b)]
#define listed(s, b)   lists[(s) * BLOCKS + (b)]
#define has_account(s) (account[s] == open || account[s] == sealed)

/* ---- Scratch within one step, and no part of the state ---- */

hidden byte i, j, k, kind, block, lent_to;

inline credit(to, which) {
  if
  :: account[to] == open || (account[to] == sealed && !RULE(ignore_loans_to_sealed_account)) ->
       count(to, which)++
  :: else
  fi
}

inline discard_records(from) {
  do
  :: nempty(from) -> from ? _, _, _
  :: empty(from) -> break
  od;
  skip
}

inline discard_frames(at) {
  do
  :: nempty(ring[at]) -> ring[at] ? _
  :: empty(ring[at]) -> break
  od;
  skip
}

inline stop_accepting(at) {
  holding[at] = finished;
  discard_frames(at)
}
