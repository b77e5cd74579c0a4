/* The ledger of one owner, and every process that holds its blocks.
 *
 * Each `d_step` is one action that other processes can observe, and spin tries every order of them,
 * with kills, ended links and full descriptor tables in between. A send on a socket that fails for
 * now needs no step of its own: it is a step that has not been taken yet, and the lender abandons
 * it by dropping its handle instead.
 *
 * A step under `#if WITHOUT` is a mistake that the named rule forbids.
 *
 * state.pml has the sizes, the rules' names and the variables; properties.pml what must hold.
 */

#include "state.pml"
#include "properties.pml"

/* ---- Lending ---- */

#define direct(s)     (lender[s] == OWNER)
#define has_room(s)   (empty(queue[s]) && nfull(journal[s]))
#define introduced(s) (told_holder[s] && (told_owner[s] || !RULE(lend_after_both_introductions)))
#define may_send(s)   (sends > 0 && introduced(s) && unpublished[s] == NONE)

/* A drop or a seal never blocks: what the journal has no room for waits in the private queue. */
inline append(to, what, which, whom) {
  if
  :: len(journal[to]) < JOURNAL && len(queue[to]) == 0 -> journal[to] ! what, which, whom
  :: else -> queue[to] ! what, which, whom
  fi
}

inline publish(to, which) {
  if
  :: accepts_frames(to) -> ring[to] ! which
  :: else
  fi
}

/* The owner lends block `b`, to which it has a handle, to account `s`. */
proctype OwnerLends(byte b, s) {
  do
  :: d_step { owned[b] && !told_holder[s] && link_up[s] ->
       told_holder[s] = true; offered[s] = true;
       told_owner[s] = true; account[s] = open }
  :: d_step { owned[b] && may_send(s) ->
       sends--;
       credit(s, b);
       unpublished[s] = b }
  od
}

/* A relay forwards block `b`, which it holds through account `via`, to account `s`. */
proctype RelayLends(byte via, b, s) {
  do
  :: d_step { held(via, b) > 0 && !told_holder[s] && (link_up[s] || !RULE(shut_link_first)) ->
       told_holder[s] = true; offered[s] = true }

  /* A send to a locked peer socket, or a dead owner's, fails for good, which counts as done. */
  :: d_step { held(via, b) > 0 && !told_owner[s] && (told_holder[s] || !RULE(tell_holder_first)) ->
       told_owner[s] = true;
       if
       :: alive[OWNER] && !locked -> peer_socket ! s
       :: else
       fi }

  :: d_step { held(via, b) > 0 && may_send(s) && has_room(via) ->
       sends--;
       if
       :: holder[s] == OWNER && !RULE(return_through_a_account)
       :: else -> journal[via] ! lend, b, s
       fi;
       unpublished[s] = b }

#if WITHOUT == never_queue_a_lend
  :: d_step { held(via, b) > 0 && may_send(s) ->
       sends--; append(via, lend, b, s); unpublished[s] = b }
#elif WITHOUT == lend_before_publishing
  :: atomic { held(via, b) > 0 && may_send(s) && has_room(via) -> sends--; publish(s, b) };
     d_step { alive[holder[via]] -> append(via, lend, b, s) }
#elif WITHOUT == lend_in_the_holding_journal
  :: d_step { held(via, b) > 0 && may_send(s) && has_room(TWIN(via)) &&
              holding[TWIN(via)] == accepting ->
       sends--; journal[TWIN(via)] ! lend, b, s; unpublished[s] = b }
#endif
  od
}

/* The frame follows its loan. Only the link's end, or death, may keep it out of the ring. */
proctype Publisher(byte s) {
  do
  :: d_step { unpublished[s] != NONE -> publish(s, unpublished[s]); unpublished[s] = NONE }
  :: d_step { unpublished[s] != NONE && (!link_up[s] || !RULE(publish_what_was_lent)) ->
       unpublished[s] = NONE }
  od
}

/* ---- Holding ---- */

proctype Handle(byte s, b) {
  do
  :: d_step { held(s, b) > 0 -> held(s, b)--; append(s, drop, b, 0) }
#if WITHOUT == queue_in_order
  :: d_step { held(s, b) > 0 && nfull(journal[s]) -> held(s, b)--; journal[s] ! drop, b, 0 }
#endif
  od
}

inline list_holdings(at) {
  for (i : 0 .. BLOCKS - 1) {
    for (j : 1 .. held(at, i)) { append(at, hold, i, 0) }
  }
}

proctype Holder(byte s) {
  do
  :: d_step { offered[s] && holding[s] == absent && !table_full[holder[s]] ->
       offered[s] = false; holding[s] = accepting }

  :: d_step { nempty(ring[s]) && holding[s] != absent ->
       ring[s] ? block;
       if
       :: holder[s] == OWNER && !RULE(return_through_a_account) -> owned[block] = true
       :: else -> held(s, block)++
       fi }

  /* The link has ended. A frame that is unread by now never will be. */
  :: d_step { !link_up[s] && holding[s] == accepting && RULE(seal_when_the_link_ends) ->
       list_holdings(s);
       if
       :: RULE(seal_atomically) -> append(s, seal, NONE, 0); stop_accepting(s)
       :: else -> holding[s] = listing
       fi }
  :: d_step { !link_up[s] && holding[s] == absent &&
              (!offered[s] || (table_full[holder[s]] && !RULE(receive_before_sealing))) ->
       stop_accepting(s) }

  :: d_step { nempty(queue[s]) && nfull(journal[s]) ->
       queue[s] ? kind, block, lent_to; journal[s] ! kind, block, lent_to }

  /* Nobody reads a dead owner's journals, so a full one must not hold up a forward. */
  :: d_step { !alive[OWNER] && nempty(journal[s]) && RULE(stop_writing_to_a_dead_owner) ->
       discard_records(journal[s]); discard_records(queue[s]) }

#if WITHOUT == seal_atomically
  :: d_step { holding[s] == listing -> append(s, seal, NONE, 0); stop_accepting(s) }
#elif WITHOUT == receive_before_reading
  :: d_step { nempty(ring[s]) && holding[s] == absent && table_full[holder[s]] -> ring[s] ? _ }
#endif
  od
}

/* ---- Owning ---- */

#define hung_up(s) (!alive[holder[s]] || (!link_up[s] && !RULE(peer_socket_outlives_links)))

/* A lend to an unknown account waits until the peer socket has been drained, however long that takes. */
#define peer_socket_drained \
  (len(peer_socket) == 0 || !RULE(drain_peer_socket_on_unknown_account) || \
   (table_full[OWNER] && !RULE(wait_for_descriptors)))
/* Once the peer socket is locked, that account may be one that it turned away, and not one that is retired. So
 * the record is never read, and its block stays out of use until the ledger closes. */
#define unknown_means_retired (peer_socket_drained && (!locked || !RULE(stop_at_account_turned_away)))
#define lends_to_unknown(to) (!has_account(to) && journal[s] ? [lend, _, eval(to)])

inline apply_seal(at) {
  for (i : 0 .. BLOCKS - 1) { count(at, i) = listed(at, i); listed(at, i) = 0 }
  account[at] = sealed
}

inline retire(at) {
  for (i : 0 .. BLOCKS - 1) { count(at, i) = 0; listed(at, i) = 0 }
  account[at] = retired
}

proctype Account(byte s) {
  do
  :: d_step { peer_socket ? [eval(s)] && !table_full[OWNER] -> peer_socket ? _; account[s] = open }

  :: d_step { has_account(s) && len(journal[s]) > 0 &&
              (unknown_means_retired || !ANY_ACCOUNT(lends_to_unknown)) ->
       journal[s] ? kind, block, lent_to;
       if
       :: kind == lend -> credit(lent_to, block)
       :: kind == drop ->
            count(s, block) = (count(s, block) > 0 || RULE(counts_are_signed) ->
                               count(s, block) - 1 : 0)
       :: kind == hold ->
            listed(s, block)++;
#if WITHOUT == apply_seal_when_complete
            for (i : 0 .. BLOCKS - 1) { count(s, i) = listed(s, i) }
#endif
       :: kind == seal -> apply_seal(s)
       fi }

#define counted_here(b) (count(s, b) != 0)
  :: d_step { account[s] == sealed && (!ANY_BLOCK(counted_here) || !RULE(read_on_after_seal)) ->
       retire(s) }

  :: d_step { has_account(s) && hung_up(s) && RULE(retire_on_hang_up) && len(peer_socket) == 0 &&
              (len(journal[s]) == 0 || !RULE(drain_journal_before_retiring)) ->
       retire(s) }
  od
}

proctype Block(byte b) {
  do
  :: d_step { owned[b] -> owned[b] = false }

#define counted_in(s) (count(s, b) != 0)
  :: d_step { alive[OWNER] && !free[b] && !owned[b] && !ANY_ACCOUNT(counted_in) ->
       check_unused(b);
       free[b] = true }
  od
}

/* ---- The world ---- */

/* What is private to the process goes; what it wrote to shared memory or a socket stays. */
inline kill(victim) {
  alive[victim] = false;
  table_full[victim] = false;
  for (k : 0 .. ACCOUNTS - 1) {
    if
    :: lender[k] == victim ->
         link_up[k] = false; told_holder[k] = false; told_owner[k] = false; unpublished[k] = NONE
    :: holder[k] == victim ->
         link_up[k] = false; offered[k] = false; holding[k] = finished;
         discard_frames(k); discard_records(queue[k]);
         for (i : 0 .. BLOCKS - 1) { held(k, i) = 0 }
    :: else
    fi;
    if
    :: victim == OWNER -> retire(k)
    :: else
    fi
  }
  if
  :: victim == OWNER ->
       for (i : 0 .. BLOCKS - 1) { owned[i] = false }
       do
       :: nempty(peer_socket) -> peer_socket ? _
       :: empty(peer_socket) -> break
       od
  :: else
  fi;
  skip
}

/* A descriptor table that is full matters only while an introduction waits for it. */
#define offered_to_p(s) (offered[s] && holder[s] == p)
#define awaits_descriptor (ANY_ACCOUNT(offered_to_p) || (p == OWNER && len(peer_socket) > 0))

/* The descriptors that fill the owner's table may be the peer sockets of dead holders. Then no room comes
 * unless it closes each on hang-up, even though it must put off retiring their accounts. */
#define holder_is_dead(s) (has_account(s) && !alive[holder[s]])
#define room_comes (p != OWNER || RULE(close_peer_socket_on_hang_up) || !ANY_ACCOUNT(holder_is_dead))

proctype Process(byte p) {
  do
  :: d_step { kills > 0 && alive[p] -> kills--; kill(p) }
  :: d_step { shortages > 0 && !table_full[p] && awaits_descriptor ->
       shortages--; table_full[p] = true }
  :: d_step { table_full[p] && room_comes -> table_full[p] = false }
  od
}

/* The owner locks its peer socket, and later closes its ledger. After that it reuses no block, as if dead.
 * Its other threads may allocate in between. */
proctype Shutdown() {
  d_step { shutdowns > 0 && alive[OWNER] -> shutdowns--; locked = true }
  d_step { kill(OWNER) }
}

proctype Link(byte s) {
  do
  :: d_step { cuts > 0 && link_up[s] -> cuts--; link_up[s] = false }
  od
}

proctype Reuse(byte b) {
  do
  :: d_step { reuses > 0 && alive[OWNER] && free[b] -> reuses--; free[b] = false; owned[b] = true }
  od
}

init {
  byte b, s, via;
  atomic {
    for (s : 0 .. PROCESSES - 1) { run Process(s) }
#if SHUTDOWNS
    run Shutdown();
#endif
    for (b : 0 .. BLOCKS - 1) { run Block(b); run Reuse(b) }
    for (s : 0 .. ACCOUNTS - 1) {
      run Link(s); run Publisher(s); run Holder(s); run Account(s);
      for (b : 0 .. BLOCKS - 1) {
        run Handle(s, b);
        if
        :: direct(s) -> run OwnerLends(b, s)
        :: else
        fi;
        for (via : 0 .. ACCOUNTS - 1) {
          if
          :: !direct(s) && holder[via] == lender[s] -> run RelayLends(via, b, s)
          :: else
          fi
        }
      }
    }
  }

  /* At any moment the trouble may stop, so that no later kill can hide a leak. */
  d_step { kills = 0; cuts = 0; shortages = 0; reuses = 0; shutdowns = 0; sends = 0 }
  timeout -> d_step { check_settled() }
}
