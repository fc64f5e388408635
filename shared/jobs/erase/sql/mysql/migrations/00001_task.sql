-- +goose Up
CREATE TABLE IF NOT EXISTS sexton_erasure_task (
    id             bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
    -- Wider than their checks, since a lax sql_mode cuts a long value short.
    task_type      varchar(128) NOT NULL CHECK (char_length(task_type) BETWEEN 1 AND 64),
    tenant_id      varchar(512) NOT NULL CHECK (char_length(tenant_id) BETWEEN 1 AND 255),
    -- A timestamp, so that it is read in the time zone of whoever inserts it.
    not_before     timestamp(3) NULL DEFAULT NULL,
    format_version int NOT NULL DEFAULT 1,
    state          varchar(16) NOT NULL DEFAULT 'pending',
    deleted_count  bigint NOT NULL DEFAULT 0,
    kept_count     bigint NOT NULL DEFAULT 0,
    failures       int NOT NULL DEFAULT 0,
    error_service  varchar(64),
    error_cause    varchar(64),
    error_status   int,
    error_code     varchar(64),
    created_at     datetime(3) NOT NULL DEFAULT (utc_timestamp(3)),
    started_at     datetime(3),
    worked_at      datetime(3),
    retry_at       datetime(3),
    finished_at    datetime(3),
    lease_until    datetime(3),
    lease_token    bigint NOT NULL DEFAULT 0,
    INDEX sexton_erasure_task_state (state)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
