/* What was never recorded, added up by session and window until a commit succeeds. */
#include "store/writer.h"

/* Losses come roughly in order, so the entry for a window is among the last few. */
#define LOSSES_SEARCHED 64
/* A week of paused writing. Past it losses still add up, but under an earlier time. */
#define LOSSES_MAX 65536

static Loss *loss_at(Store *store, int64_t session_id, int64_t time_ns) {
    size_t n = store->losses.n;
    bool full = n >= LOSSES_MAX;
    for (size_t back = 1; back <= (full ? n : MIN(n, LOSSES_SEARCHED)); back++) {
        Loss *loss = &store->losses.items[n - back];
        if (loss->session_id == session_id &&
            (full || loss->time_ns / SCHEMA_WINDOW_NS == time_ns / SCHEMA_WINDOW_NS))
            return loss;
    }
    ARRAY_PUSH(store->losses, (Loss){.session_id = session_id, .time_ns = time_ns});
    return &store->losses.items[n];
}

static void loss_add(Store *store, int64_t session_id, int64_t time_ns, uint64_t samples,
                     uint64_t events) {
    if (samples == 0 && events == 0)
        return;
    Loss *loss = loss_at(store, session_id, time_ns);
    loss->samples += samples;
    loss->events += events;
}

void store_loss(Store *store, int64_t session_id, int64_t time_ns, uint64_t samples,
                uint64_t events) {
    loss_add(store, session_id, writer_time_ns(store, time_ns), samples, events);
}

void loss_drop_samples(Store *store, int64_t session_id, int64_t time_ns, uint64_t samples) {
    store->dropped_samples += samples;
    loss_add(store, session_id, time_ns, samples, 0);
}

/* A process row does not say whose it is, so every session of that time may be short of it. */
void loss_drop_events(Store *store, int64_t time_ns, uint64_t events) {
    store->dropped_events += events;
    loss_add(store, 0, time_ns, 0, events);
    ARRAY_FOREACH(session, store->sessions)
        if (session->stop == SESSION_RUNNING || time_ns <= session->segment.until_ns)
            loss_add(store, session->segment.id, MAX(time_ns, session->segment.since_ns), 0,
                     events);
}

void loss_flush(Store *store) {
    ARRAY_FOREACH(loss, store->losses)
        db_run(store->db,
               "INSERT INTO loss SELECT ?1, ?2, ?3, ?4"
               " WHERE ?1 = 0 OR EXISTS (SELECT 1 FROM session WHERE id = ?1)"
               " ON CONFLICT DO UPDATE SET samples = samples + ?3, events = events + ?4",
               DB_INT(loss->session_id), DB_INT(loss->time_ns), DB_INT(loss->samples),
               DB_INT(loss->events));
}
