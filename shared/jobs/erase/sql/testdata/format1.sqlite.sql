CREATE TABLE IF NOT EXISTS sexton_erasure_task (
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    task_type      TEXT NOT NULL CHECK (length(task_type) BETWEEN 1 AND 64),
    tenant_id      TEXT NOT NULL CHECK (length(tenant_id) BETWEEN 1 AND 255),
    not_before     TEXT CONSTRAINT not_before_is_an_iso_8601_time CHECK (not_before IS NULL OR
                       not_before GLOB '[0-9][0-9][0-9][0-9]-*' AND julianday(not_before) IS NOT NULL),
    format_version INTEGER NOT NULL DEFAULT 1,
    state          TEXT NOT NULL DEFAULT 'pending',
    deleted_count  INTEGER NOT NULL DEFAULT 0,
    kept_count     INTEGER NOT NULL DEFAULT 0,
    failures       INTEGER NOT NULL DEFAULT 0,
    error_service  TEXT,
    error_cause    TEXT,
    error_status   INTEGER,
    error_code     TEXT,
    created_at     TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
    started_at     TEXT,
    worked_at      TEXT,
    retry_at       TEXT,
    finished_at    TEXT,
    lease_until    TEXT,
    lease_token    INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS sexton_erasure_task_state ON sexton_erasure_task (state);
