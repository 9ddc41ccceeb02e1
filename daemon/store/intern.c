/* Rows that all segments share. Memos are forgotten in each epoch, so a row in use is looked up
 * again and has its used_s renewed. */
#include "base/cgroup.h"
#include "store/writer.h"

static int64_t find_string(Store *store, const char *text, int32_t hash) {
    _cleanup_reset_ sqlite3_stmt *row =
        db_query(store->db, "SELECT id FROM string WHERE hash = ? AND text = ?", DB_INT(hash),
                 DB_TEXT(text));
    return db_step(store->db, row) ? sqlite3_column_int64(row, 0) : 0;
}

static void renew_string(Store *store, int64_t id) {
    db_run(store->db, "UPDATE string SET used_s = ?1 WHERE id = ?2 AND used_s < ?1",
           DB_INT(store->epoch_s), DB_INT(id));
}

int64_t intern_string(Store *store, const char *text) {
    if (!text || !*text)
        return 0;
    size_t length = strlen(text);
    MemoKey key = memo_key(text, length, store->seed);
    int64_t id = memo_get(&store->strings, key);
    if (id)
        return id;

    int32_t hash = schema_string_hash(text);
    id = find_string(store, text, hash);
    if (id) {
        renew_string(store, id);
    } else {
        id = db_insert(store->db, "INSERT INTO string VALUES(NULL, ?, ?, ?)", DB_INT(hash),
                       DB_INT(store->epoch_s), DB_TEXT(text));
        store->interned_bytes += ROW_BYTES_STRING + length;
    }
    memo_put(&store->strings, key, id);
    return id;
}

int64_t intern_cgroup(Store *store, const char *path) {
    if (!path || !*path)
        return 0;
    MemoKey key = memo_key(path, strlen(path), store->seed);
    int64_t id = memo_get(&store->cgroups, key);
    if (id)
        return id;

    CgroupOwner owner = cgroup_owner(path);
    id = db_integer(store->db,
                    "INSERT INTO cgroup VALUES(NULL, ?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE"
                    " SET unit = ?2, container = ?3, used_s = ?4 RETURNING id",
                    DB_INT(intern_string(store, path)), DB_INT(intern_string(store, owner.unit)),
                    DB_INT(intern_string(store, owner.container)), DB_INT(store->epoch_s));
    memo_put(&store->cgroups, key, id);
    return id;
}

int64_t store_object(Store *store, const ObjectRow *object) {
    if (!writer_begin(store))
        return 0;
    int64_t id =
        db_integer(store->db,
                   "INSERT INTO object VALUES(NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7)"
                   " ON CONFLICT DO UPDATE SET used_s = ?7 RETURNING id",
                   DB_INT(object->kind), DB_INT(intern_string(store, object->path)),
                   DB_INT(intern_string(store, object->build_id)), DB_INT(object->size_bytes),
                   DB_INT(object->mtime_ns), DB_INT(object->variant), DB_INT(store->epoch_s));
    return writer_end(store) ? id : 0;
}

/* A frame keeps the first name that it is given, which may come later than the frame itself. */
static int64_t renew_frame(Store *store, const FrameRow *frame, int64_t name) {
    Db *db = store->db;
    sqlite3_stmt *row =
        db_query(db, "SELECT id, name, used_s FROM frame WHERE object = ? AND address = ?",
                 DB_INT(frame->object_id), DB_INT(frame->address));
    if (!db_step(db, row))
        return 0;
    int64_t id = sqlite3_column_int64(row, 0), stored_name = sqlite3_column_int64(row, 1);
    int64_t used_s = sqlite3_column_int64(row, 2);
    sqlite3_reset(row);

    if (stored_name != name && (stored_name == 0 || frame->renames))
        db_run(db, "UPDATE frame SET function = ?, name = ? WHERE id = ?", DB_INT(frame->function),
               DB_INT(name), DB_INT(id));
    else if (stored_name != name)
        renew_string(store, stored_name);
    if (used_s < store->epoch_s)
        db_run(db, "UPDATE frame SET used_s = ? WHERE id = ?", DB_INT(store->epoch_s), DB_INT(id));
    return id;
}

uint32_t store_frame(Store *store, const FrameRow *frame) {
    if (frame->object_id == 0 || !writer_begin(store))
        return 0;

    int64_t name = intern_string(store, frame->name);
    int64_t id = db_insert(store->db, "INSERT OR IGNORE INTO frame VALUES(NULL, ?, ?, ?, ?, ?)",
                           DB_INT(frame->object_id), DB_INT(frame->address),
                           DB_INT(frame->function), DB_INT(name), DB_INT(store->epoch_s));
    if (id)
        store->interned_bytes += ROW_BYTES_FRAME;
    else
        id = renew_frame(store, frame, name);
    if (id > UINT32_MAX)
        db_fail(store->db, SQLITE_TOOBIG, "it has used up its frame ids");
    return writer_end(store) ? (uint32_t)id : 0;
}
