IF OBJECT_ID(N'sexton_erasure_task', N'U') IS NULL
CREATE TABLE sexton_erasure_task (
    id             bigint IDENTITY PRIMARY KEY,
    -- Wider than their checks, since ANSI_WARNINGS OFF cuts a long value short.
    task_type      nvarchar(128) COLLATE Latin1_General_100_BIN2 NOT NULL CHECK (LEN(task_type) BETWEEN 1 AND 64),
    tenant_id      nvarchar(512) COLLATE Latin1_General_100_BIN2 NOT NULL CHECK (LEN(tenant_id) BETWEEN 1 AND 255),
    not_before     datetimeoffset NULL,
    format_version int NOT NULL DEFAULT 1,
    state          varchar(16) NOT NULL DEFAULT 'pending',
    deleted_count  bigint NOT NULL DEFAULT 0,
    kept_count     bigint NOT NULL DEFAULT 0,
    failures       int NOT NULL DEFAULT 0,
    error_service  varchar(64) NULL,
    error_cause    varchar(64) NULL,
    error_status   int NULL,
    error_code     varchar(64) NULL,
    created_at     datetimeoffset NOT NULL DEFAULT SYSUTCDATETIME(),
    started_at     datetimeoffset NULL,
    worked_at      datetimeoffset NULL,
    retry_at       datetimeoffset NULL,
    finished_at    datetimeoffset NULL,
    lease_until    datetimeoffset NULL,
    lease_token    bigint NOT NULL DEFAULT 0,
    INDEX sexton_erasure_task_state (state)
);
