/* ---- The size of the search, from search.sh ----
 *
 *   WORKERS, CALLERS  threads in Scheduler::work and in Scheduler::wait (at most 2 of each)
 *   BYSTANDERS        1 for a thread in Scheduler::stand_by
 *   READERS           1 for a thread in Scheduler::await_readable
 *   LINKS             links to the node, each with its own sender (at most 2)
 *   NEW_LINKS         1 if the node has yet to adopt the first of them
 *   FRAMES, JOBS, KILLS, ALERTS, SPURIOUS
 *                     the most frames, local sends, deaths of senders, calls of
 *                     WaitState::wake_elsewhere and futex waits that end for no reason in one
 *                     history
 */

byte frames = FRAMES, jobs = JOBS, kills = KILLS, alerts = ALERTS, spurious = SPURIOUS;

/* ---- The rules ----
 *
 * -DWITHOUT=name takes one away. Each line is also a test: its comment names the search in
 * search.sh that must then fail, and the property that it must find broken.
 */

#define publish_before_disarming      1  /* waking_caller: frame_unread */
#define arm_before_reading            2  /* waking_caller: frame_unread */
#define send_packet_if_none_sleeps    3  /* waking_caller: frame_unread */
#define wake_no_bystander_for_a_frame 4  /* waking_links: frame_unread */
#define uncount_before_reading        5  /* waking_caller: frame_unread */
#define arm_after_sleeping            6  /* waking_caller: frame_unread */
#define watch_on_wake_packet          7  /* waking_caller: frame_unread */
#define watch_after_taking_packets    8  /* waking_caller: frame_unread */
#define wake_service_thread_to_watch  9  /* waking_caller: frame_unread */
#define unwatch_before_arming        10  /* waking_caller: frame_unread */
#define watch_a_new_link             11  /* waking_kill: frame_unread */
#define read_on_hang_up              12  /* waking_kill: frame_unread */
#define change_futex_before_waking   13  /* waking_caller: waiter_asleep */
#define subscribe_before_checking    14  /* waking_caller: waiter_asleep */
#define count_worker_before_checking 15  /* waking_jobs: job_waits */
#define clear_waking_before_sleeping 16  /* waking_jobs: job_waits */
#define clear_waking_after_sleeping  17  /* waking_jobs: job_waits */
#define share_after_taking           18  /* waking_jobs: job_waits */
#define keep_a_job_only_if_watched   19  /* waking_jobs: job_waits */
#define share_after_unwatching       20  /* waking_jobs: job_waits */
#define wake_where_the_actor_sleeps  21  /* waking_alerts: waiter_asleep */
#define register_before_checking     22  /* waking_alerts: waiter_asleep */
#define stay_awake_for_a_kept_job    23  /* waking_worker: job_waits */

#ifndef WITHOUT
#define WITHOUT 0
#endif
#define RULE(name) (WITHOUT != name)

/* ---- Threads, as bits of a set ---- */

#define WORKER(n) (1 << (n))
#define CALLER(n) (4 << (n))
#define BYSTANDER 16
#define READER    32

#define ALL_WORKERS (WORKER(WORKERS) - WORKER(0))
#define ALL_CALLERS (CALLER(CALLERS) - CALLER(0))
#define ON_A_SIGNAL (ALL_CALLERS | BYSTANDERS * BYSTANDER)

#define has(set, members)    ((set & (members)) != 0)
#define add(set, members)    set = set | (members)
#define remove(set, members) set = set & ~(members)

/* ---- The node's futex ---- */

byte current;     /* Their Sleeper holds the value that the futex has now. */
byte counted;     /* In one of NodeFutex's counts of sleepers. */
byte asleep;      /* In the kernel. For the reader, in poll(). */

/* ---- Each link ---- */

byte unread[2];        /* Frames in the ring. */
bool armed[2] = true;  /* Ring::reader_awake is 0. */
bool has_packet[2];    /* Epoll reports the socket only if this still holds when it looks. */
bool hung_up[2];
bool polled[2];        /* The poller has the link. */

/* ---- The scheduler, the poller and the service thread ---- */

byte queued, workers_asleep;
byte kept;  /* The workers that have found a job, which no other can see. */
bool worker_spinning, worker_waking, watched;
bool poller_locked;
bool took_packets;  /* LinkReader::take_packet_count would not be 0. */
bool epoll_woken;   /* Epoll::wake has been called. */
bool adoption_due;  /* The timer that Remotes::adopt sets. */

/* ---- Each waiter ---- */

byte ready;       /* Its ReplySlot is complete. */
byte subscribed;  /* To the Notifier of that slot. */
byte alerted;     /* Its actor has been killed, cut, asked to recheck or given room to send. */
byte registered;  /* Its actor knows where it sleeps. */
bool event_set;   /* The eventfd that the reader polls beside its descriptor. */

/* ---- What must hold when nothing more can happen ---- */

hidden byte frame_unread, ring_unarmed, job_waits, waiter_asleep;

/* -DONLY=variable overlooks the others. */
#ifdef ONLY
#define refute(broken) assert(!(broken && ONLY))
#else
#define refute(broken) assert(!broken)
#endif

#define is_unarmed(l) (polled[l] && !armed[l])

inline check_settled() {
  frame_unread = unread[0] > 0 || unread[1] > 0;
  refute(frame_unread);
  ring_unarmed = is_unarmed(0) || is_unarmed(1);  /* A frame past the bound would lie unread. */
  refute(ring_unarmed);
  job_waits = queued > 0 && has(asleep, ALL_WORKERS) || has(asleep, kept);
  refute(job_waits);
  waiter_asleep = has(asleep, ready | alerted);
  refute(waiter_asleep)
}
