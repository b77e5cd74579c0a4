/* How the threads of one node sleep and are woken.
 *
 * Each statement or `d_step` is one access that other threads can observe, and spin tries every
 * order of them. Taking or releasing a lock shares a step with the access next to it. An inline or
 * a proctype is named for the function that it follows.
 *
 * What the code decides from a clock or a hint is a free choice here: how long a thread spins, how
 * much PollBudget lets it read, whether `watch_if_busy` watches, whether another thread is awake,
 * and whether a tick has seen polls or jobs. So is what a frame holds, and whom its sender prefers
 * to wake. The only timeout is the service thread's tick while the node is watched.
 *
 * Code that is there only without a rule is the mistake that the rule forbids.
 *
 * waking_state.pml has the sizes, the rules' names, the variables and what must hold.
 */

#include "waking_state.pml"

/* ---- NodeFutex ---- */

#define wake_if_asleep(mask, thread) \
  d_step { has(asleep, (mask) & thread) -> remove(asleep, thread) }

inline change_futex() {
#if RULE(change_futex_before_waking)
  current = 0
#else
  skip
#endif
}

inline wake_one(mask) {
  change_futex();
  if
  :: wake_if_asleep(mask, WORKER(0))
#if WORKERS > 1
  :: wake_if_asleep(mask, WORKER(1))
#endif
#if CALLERS > 0
  :: wake_if_asleep(mask, CALLER(0))
#endif
#if CALLERS > 1
  :: wake_if_asleep(mask, CALLER(1))
#endif
#if BYSTANDERS
  :: wake_if_asleep(mask, BYSTANDER)
#endif
  :: else
  fi
}

/* Clears `whom`. */
inline wake_all(whom) {
  change_futex();
  d_step { remove(asleep, whom); whom = 0 }
}

inline make_sleeper() {
  add(current, me);
#if LINKS
  add(counted, me)  /* Only peers read the counts. */
#endif
}

/* The thread's next step waits for `is_awake`. */
inline sleep() {
  d_step { add(asleep, current & me); remove(current, me) }
}

#define is_awake !has(asleep, me)

inline end_sleeper() {
  d_step { is_awake -> remove(counted, me); remove(current, me) }
}

/* ---- Scheduler: jobs and the watch ---- */

inline share_work() {
  if
  :: queued > 0 ->
       if
       :: workers_asleep > 0 ->
            if
            :: d_step { !worker_waking -> worker_waking = true }; wake_one(ALL_WORKERS)
            :: else
            fi
       :: else
       fi
  :: else
  fi
}

/* Where a thread is when it makes a job. */
#define NOT_A_WORKER 0
#define BETWEEN_JOBS me
#define IN_A_HANDLER 4
#define is_between_jobs(place) has(place, ALL_WORKERS)
/* Scheduler::keep. */
#define may_keep(place) (is_between_jobs(place) && !has(kept, place))

/* Once `cause` holds, one of `source` becomes a job. */
inline enqueue(cause, source, place) {
  do
  :: if
     :: d_step { cause && queued > 0 -> source--; queued++ }
     :: d_step { cause && queued == 0 && may_keep(place) -> source--; add(kept, place) }; break
     :: d_step { cause && queued == 0 && is_between_jobs(place) -> source--; queued++ }; break
     :: if
        :: d_step { cause && queued == 0 && place == NOT_A_WORKER -> source--; queued++ }
        :: d_step { cause && queued == 0 && place == IN_A_HANDLER -> source--; queued++ }
           if
           :: watched || !RULE(keep_a_job_only_if_watched) -> break
           :: else
           fi
        fi;
        if
        :: worker_spinning -> break
        :: else
        fi
     fi;
     share_work();
     break
  od
}

inline watch() {
  if
  :: d_step { !watched -> watched = true }
#if RULE(wake_service_thread_to_watch)
     epoll_woken = true
#endif
  :: else
  fi
}

/* ---- ReplySlot::complete, with Notifier::notify ---- */

#define may_complete(waiter) has(ON_A_SIGNAL & ~ready, waiter)

inline complete(cause, source) {
  if
  :: d_step { cause && may_complete(CALLER(0)) -> source--; whom = CALLER(0); add(ready, whom) }
#if CALLERS > 1
  :: d_step { cause && may_complete(CALLER(1)) -> source--; whom = CALLER(1); add(ready, whom) }
#endif
#if BYSTANDERS
  :: d_step { cause && may_complete(BYSTANDER) -> source--; whom = BYSTANDER; add(ready, whom) }
#endif
  fi;
  if
  :: d_step { has(subscribed, whom) -> remove(subscribed, whom) }; wake_all(whom)
  :: d_step { !has(subscribed, whom) -> whom = 0 }
  fi
}

/* ---- Poller ---- */

#define has_frame(l) (polled[l] && unread[l] > 0)

/* Connection::read_batch. A frame makes a job, completes a slot or does neither, and reading it may
 * take every packet off the socket, as LinkReader::receive does to find an introduction. It unlocks
 * the poller after the last link. */
inline read_batch(l, may_stop, place, is_last) {
  do
  :: d_step { has_frame(l) && has_packet[l] -> has_packet[l] = false; took_packets = true }
  :: d_step { has_frame(l) -> unread[l]-- }
#if WORKERS
  :: enqueue(has_frame(l), unread[l], place)
#endif
#if ON_A_SIGNAL
  :: complete(has_frame(l), unread[l])
#endif
  :: d_step { (may_stop || !has_frame(l)) && !took_packets -> poller_locked = !is_last }; break
  :: d_step { (may_stop || !has_frame(l)) && took_packets -> took_packets = false }
#if RULE(watch_after_taking_packets)
     watch();
#endif
     poller_locked = !is_last;
     break
  od
}

/* Only a poll that finds something is a step. */
inline try_poll(place) {
  d_step { !poller_locked && (has_frame(0) || has_frame(1)) -> poller_locked = true }
  read_batch(0, true, place, (LINKS == 1));
#if LINKS > 1
  read_batch(1, true, place, true)
#endif
}

#define arm_ring(l) armed[l] = armed[l] || (arm && polled[l])

/* Its argument is the thread's `arm`, which it clears. */
inline drain(place) {
#if WITHOUT == arm_before_reading
  atomic { !poller_locked -> poller_locked = true }
  read_batch(0, false, place, false);
  atomic { arm_ring(0); arm = false; poller_locked = false }
#else
  atomic { !poller_locked -> poller_locked = true; arm_ring(0); arm = arm && LINKS > 1 }
  read_batch(0, false, place, (LINKS == 1));
#if LINKS > 1
  atomic { arm_ring(1); arm = false }
  read_batch(1, false, place, true)
#endif
#endif
}

/* ---- Scheduler::sleep_until: the parts that workers and callers share ---- */

/* No rule asks for this: it spares the next frame a wait for the tick. */
inline arm_unless_others_poll(place) {
  if
  :: watched
  :: arm = true; drain(place)
  fi
}

inline leave_futex(place) {
#if !LINKS
  end_sleeper()
#elif RULE(uncount_before_reading)
  end_sleeper();
  arm = !watched && RULE(arm_after_sleeping);
  drain(place)
#else
  d_step { is_awake -> arm = !watched }
  drain(place);
  skip;  /* A `break` cannot lead into a `d_step`. */
  end_sleeper()
#endif
}

/* ---- Workers ---- */

inline sleep_until_job() {
  do
  :: make_sleeper();
#if RULE(count_worker_before_checking)
     workers_asleep++;
#endif
#if RULE(clear_waking_before_sleeping)
     worker_waking = false;
#endif
#if LINKS
     arm_unless_others_poll(BETWEEN_JOBS);
#endif
     if
     :: atomic { queued > 0 || has(kept, me) && RULE(stay_awake_for_a_kept_job) -> found = true }
#if WITHOUT == count_worker_before_checking
        workers_asleep++
     :: else -> workers_asleep++; sleep()
#else
     :: else -> sleep()
#endif
     fi;
     atomic { is_awake -> workers_asleep-- }
#if RULE(clear_waking_after_sleeping)
     worker_waking = false;
#endif
     leave_futex(BETWEEN_JOBS);
     if
     :: atomic { found || queued > 0 || has(kept, me) -> found = false }; break
     :: else
     fi
  od
}

/* Scheduler::work and await_job. */
proctype Worker(byte me) {
  bool arm, found;
  byte whom;
work:
  if
  :: queued > 0 ->
       watch();
#if LINKS
       if
       :: try_poll(BETWEEN_JOBS)
       :: skip
       fi;
#endif
       goto take
  :: else
  fi;
  if
  :: d_step { !worker_spinning -> worker_spinning = true }
     do
#if LINKS
     :: try_poll(BETWEEN_JOBS)
#endif
     :: queued > 0 || has(kept, me) ->
          if
          :: worker_spinning = false; watch()  /* watch_if_busy */
          :: worker_spinning = false
          fi;
          goto take
     :: worker_spinning = false; break
     od
  :: else
  fi;
  sleep_until_job();
take:
  if
  :: d_step { has(kept, me) -> remove(kept, me) }
  :: d_step { !has(kept, me) && queued > 0 -> queued-- }
  :: else -> goto work
  fi;
#if RULE(share_after_taking)
  share_work();
#endif

  /* The handler may send, answer and return, or never return. */
  do
#if JOBS
  :: enqueue(jobs > 0, jobs, IN_A_HANDLER)
#endif
#if JOBS && ON_A_SIGNAL
  :: complete(jobs > 0, jobs)
#endif
  :: goto work
  :: goto never_returns
  od;
never_returns:
  false
}

/* One of the program's threads, which sends to an actor of this node. */
proctype LocalSender() {
  do
  :: enqueue(jobs > 0, jobs, NOT_A_WORKER)
  od
}

/* ---- Waiters ----
 *
 * With ALERTS each is an actor's thread that does not sleep on the futex of the actor's own node.
 * A kill or a cut ends its wait. After room to send or a recheck it sleeps again. */

/* Actor::keep_sending, SleepRecord::check, `is_interrupted` and `is_cut`. */
inline check_alerts() {
  if
  :: d_step { has(alerted, me) -> remove(alerted, me) }
  :: d_step { has(alerted, me) -> remove(alerted, me); found = true }
  :: else
  fi
}

inline sleep_unless_over() {
#if ALERTS
  check_alerts();
#endif
  if
  :: found
  :: atomic { !found -> sleep() }
  fi
}

/* Scheduler::wait, with sleep_until. Once it returns, the thread polls no more. */
proctype Caller(byte me) {
  bool arm, found;
  byte whom;
  do
#if LINKS
  :: try_poll(NOT_A_WORKER)
#endif
  :: has(ready, me) -> watch(); goto done  /* watch_if_busy */
  :: goto done
  :: add(registered, ALERTS > 0 -> me : 0); break
  od;
  do
  :: make_sleeper();
#if RULE(subscribe_before_checking)
     add(subscribed, me);
#endif
#if LINKS
     arm_unless_others_poll(NOT_A_WORKER);
#endif
     found = has(ready, me);
#if WITHOUT == subscribe_before_checking
     add(subscribed, me);
#endif
     sleep_unless_over();
     leave_futex(NOT_A_WORKER);
     if
     :: atomic { found || has(ready, me) -> found = false; remove(registered, me) }; break
     :: else
     fi
  od;
done:
  false
}

/* Scheduler::stand_by. */
proctype Bystander(byte me) {
  bool found;
  add(registered, ALERTS > 0 -> me : 0);
  do
  :: make_sleeper();
     add(subscribed, me);
     found = has(ready, me);
     sleep_unless_over();
     end_sleeper();
     if
     :: found -> break
     :: else
     fi
  od;
  remove(registered, me)
}

/* Scheduler::await_readable, for a descriptor that never becomes readable. */
proctype Reader(byte me) {
  bool found;
#if RULE(register_before_checking)
  add(registered, me);
#endif
  do
  :: check_alerts();
#if WITHOUT == register_before_checking
     add(registered, me);
#endif
     if
     :: found -> remove(registered, me); break
     :: else -> add(asleep, me); d_step { event_set -> remove(asleep, me) }; event_set = false
     fi
  od
}

/* A change that an actor's sleeping thread must see, then WaitState::wake_elsewhere. */
proctype Alerter() {
  byte whom;
  do
  :: atomic { alerts > 0 -> alerts--;
       if
       :: CALLERS > 0 -> whom = CALLER(0)
       :: BYSTANDERS > 0 -> whom = BYSTANDER
       :: READERS > 0 -> whom = READER
       fi;
       add(alerted, whom) }
     if
     :: has(registered, whom) && RULE(wake_where_the_actor_sleeps) ->
          if
          :: d_step { whom == READER -> event_set = true; whom = 0 }
          :: d_step { whom != READER -> whom = ON_A_SIGNAL }; wake_all(whom)
          fi
     :: else -> whom = 0
     fi
  od
}

/* ---- Peers ---- */

#if RULE(wake_no_bystander_for_a_frame)
#define CALLERS_TO_WAKE ALL_CALLERS
#else
#define CALLERS_TO_WAKE ON_A_SIGNAL
#endif

inline publish() {
  d_step { frames > 0 -> frames--; unread[l]++ }
}

/* LinkWriter::wake_peer, with NodeFutex::wake_any. */
inline wake_peer() {
  if
  :: whom = (has(counted, ALL_WORKERS) -> ALL_WORKERS : CALLERS_TO_WAKE)
  :: whom = (has(counted, CALLERS_TO_WAKE) -> CALLERS_TO_WAKE : ALL_WORKERS)
  fi;
  if
  :: has(counted, whom) -> wake_one(whom); whom = 0
  :: d_step { !has(counted, whom) -> whom = 0 }
#if RULE(send_packet_if_none_sleeps)
     has_packet[l] = true  /* send_wake_packet */
#endif
  fi
}

/* RingWriter::publish, then the wake-up. A kill may come between any two steps. */
proctype Sender(byte l) {
  byte whom;
  {
    do
#if RULE(publish_before_disarming)
    :: publish();
       if
       :: d_step { armed[l] -> armed[l] = false }; wake_peer()
       :: else
       fi
#else
    :: d_step { frames > 0 && armed[l] -> armed[l] = false; frames-- }; unread[l]++; wake_peer()
    :: d_step { frames > 0 && !armed[l] -> frames-- }; unread[l]++
#endif
    od
  }
#if KILLS
  unless { d_step { hung_up[l] -> whom = 0 } }
#endif
}

proctype Killer(byte l) {
  d_step { kills > 0 -> kills--; hung_up[l] = true }
}

/* Remotes::adopt. */
proctype Adopter() {
  polled[0] = true;
  adoption_due = RULE(watch_a_new_link)
}

/* ---- The service thread ---- */

/* Remotes::on_link_event, up to its call of `on_wake_packet`. */
inline on_link_event(l) {
  d_step { polled[l] && has_packet[l] && !hung_up[l] -> has_no_deadline = false }
  d_step { !poller_locked -> has_packet[l] = false }
}

inline on_wake_packet() {
#if RULE(watch_on_wake_packet)
  watched = true;
#endif
  drain(NOT_A_WORKER)
}

/* Remotes::end_connections. */
inline on_hang_up(l) {
  d_step { polled[l] && hung_up[l] -> has_no_deadline = false }
  d_step { !poller_locked -> poller_locked = true }
#if RULE(read_on_hang_up)
  read_batch(l, false, NOT_A_WORKER, false);
#endif
  atomic { polled[l] = false; poller_locked = false }
}

#define is_tick_due (watched && !has_no_deadline)

/* ServiceThread::run, with Scheduler::tick. */
proctype ServiceThread() {
  bool arm, has_no_deadline;
  byte whom;
step:
  do
  :: d_step { !watched && !has_no_deadline -> has_no_deadline = true }
  :: d_step { epoll_woken -> epoll_woken = false; has_no_deadline = false }
#if LINKS
  :: if
     :: on_link_event(0)
#if LINKS > 1
     :: on_link_event(1)
#endif
     :: d_step { adoption_due -> adoption_due = false; has_no_deadline = false }
     fi;
     on_wake_packet()
#endif
#if KILLS
  :: on_hang_up(0)
#endif
  :: if
     :: is_tick_due
#if WORKERS
     :: is_tick_due -> share_work()
#endif
     fi;
#if LINKS
     if
     :: goto step
     :: drain(NOT_A_WORKER)
     fi;
#endif
     if
     :: goto step
#if !LINKS
     :: watched = false
#elif RULE(unwatch_before_arming)
     :: atomic { watched = false; arm = true }; drain(NOT_A_WORKER)
#else
     :: arm = true; drain(NOT_A_WORKER); watched = false
#endif
     fi;
#if WORKERS && RULE(share_after_unwatching)
     share_work()
#endif
  od
}

/* A Unix signal, or a wake-up that was meant for another thread with the same bit. */
proctype Spurious() {
  do
  :: atomic { spurious > 0 && has(asleep, ~READER) -> spurious--;
       if
       :: wake_if_asleep(ALL_WORKERS, WORKER(0))
       :: wake_if_asleep(ALL_WORKERS, WORKER(1))
       :: wake_if_asleep(ON_A_SIGNAL, CALLER(0))
       :: wake_if_asleep(ON_A_SIGNAL, CALLER(1))
       :: wake_if_asleep(ON_A_SIGNAL, BYSTANDER)
       fi }
  od
}

init {
  byte n;
  atomic {
    run ServiceThread();
    for (n : 0 .. LINKS - 1) { polled[n] = n >= NEW_LINKS; run Sender(n) }
    for (n : 0 .. WORKERS - 1) { run Worker(WORKER(n)) }
    for (n : 0 .. CALLERS - 1) { run Caller(CALLER(n)) }
#if BYSTANDERS
    run Bystander(BYSTANDER);
#endif
#if READERS
    run Reader(READER);
#endif
#if NEW_LINKS
    run Adopter();
#endif
#if KILLS
    run Killer(0);
#endif
#if JOBS
    run LocalSender();
#endif
#if ALERTS
    run Alerter();
#endif
#if SPURIOUS
    run Spurious();
#endif
  }

  /* At any moment the traffic may stop, so that no later wake-up can hide a lost one. */
  do
  :: d_step { frames + jobs + kills + alerts + spurious > 0 ->
       frames = 0; jobs = 0; kills = 0; alerts = 0; spurious = 0 }
  :: timeout -> d_step { check_settled() }; break
  od
}
