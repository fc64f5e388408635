CREATE TABLE IF NOT EXISTS sexton_erasure_task (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    task_type      text NOT NULL CHECK (char_length(task_type) BETWEEN 1 AND 64),
    tenant_id      text NOT NULL CHECK (char_length(tenant_id) BETWEEN 1 AND 255),
    not_before     timestamptz CHECK (not_before BETWEEN '0001-01-01Z' AND '9999-12-31Z'),
    format_version integer NOT NULL DEFAULT 1,
    state          varchar(16) NOT NULL DEFAULT 'pending',
    deleted_count  bigint NOT NULL DEFAULT 0,
    kept_count     bigint NOT NULL DEFAULT 0,
    failures       integer NOT NULL DEFAULT 0,
    error_service  varchar(64),
    error_cause    varchar(64),
    error_status   integer,
    error_code     varchar(64),
    created_at     timestamptz NOT NULL DEFAULT now(),
    started_at     timestamptz,
    worked_at      timestamptz,
    retry_at       timestamptz,
    finished_at    timestamptz,
    lease_until    timestamptz,
    lease_token    bigint NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS sexton_erasure_task_state ON sexton_erasure_task (state);
