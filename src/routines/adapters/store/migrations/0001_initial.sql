-- Times are seconds since the epoch: whole for slots, fractional for measurements.
-- Flags are 0 or 1.

CREATE TABLE routines (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    device TEXT NOT NULL,
    name TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    zone TEXT NOT NULL,
    definition TEXT NOT NULL,
    schedule_words TEXT NOT NULL,
    problem TEXT,
    file TEXT,
    file_stamp TEXT NOT NULL,
    enabled INTEGER NOT NULL,
    next_slot BIGINT,
    scheduled_at DOUBLE PRECISION,
    rewound_from DOUBLE PRECISION,
    spent INTEGER NOT NULL,
    last_run_id TEXT,
    last_success_id TEXT,
    last_success_at DOUBLE PRECISION,
    -- The finished runs still in history, so that pruning finds its work without counting.
    stored_runs BIGINT NOT NULL DEFAULT 0,
    stored_bytes BIGINT NOT NULL DEFAULT 0,
    UNIQUE (tenant, device, name)
);

CREATE INDEX routines_due ON routines (device, next_slot) WHERE next_slot IS NOT NULL AND file IS NOT NULL;

CREATE TABLE runs (
    -- History is ordered by this, never by a clock that may have been wrong.
    seq {serial_key},
    id TEXT NOT NULL UNIQUE,
    tenant TEXT NOT NULL,
    routine_id TEXT NOT NULL REFERENCES routines (id),
    routine_name TEXT NOT NULL,
    trigger_kind TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    slot BIGINT,
    status TEXT NOT NULL,
    agent TEXT,
    harness TEXT,
    account TEXT,
    credential TEXT,
    not_before DOUBLE PRECISION NOT NULL,
    reason TEXT,
    detail TEXT,
    repair TEXT,
    active_run_id TEXT,
    missed_until BIGINT,
    missed_count BIGINT,
    keeper TEXT,
    pid BIGINT,
    started_at DOUBLE PRECISION,
    deadline DOUBLE PRECISION,
    finished_at DOUBLE PRECISION,
    duration_ms BIGINT,
    exit_code INTEGER,
    stored_bytes BIGINT NOT NULL,
    output_pruned INTEGER NOT NULL,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cache_read_tokens BIGINT,
    cache_write_tokens BIGINT,
    cost_microusd BIGINT,
    model TEXT,
    session_id TEXT,
    tool_calls BIGINT,
    denials TEXT,
    refused_hosts TEXT,
    resets_at DOUBLE PRECISION
);

-- A missed record holds no slot: after a wrong clock is set right, its slots are still to come.
CREATE UNIQUE INDEX runs_one_a_slot ON runs (routine_id, slot)
    WHERE slot IS NOT NULL AND status <> 'missed';
CREATE UNIQUE INDEX runs_one_running ON runs (routine_id) WHERE status = 'running';
CREATE INDEX runs_queued ON runs (seq) WHERE status = 'queued';
CREATE INDEX runs_queued_by_routine ON runs (routine_id) WHERE status = 'queued';
CREATE INDEX runs_history ON runs (routine_id, seq);
CREATE INDEX runs_with_output ON runs (seq) WHERE stored_bytes > 0;
CREATE INDEX runs_by_session ON runs (session_id) WHERE session_id IS NOT NULL;

-- What runs and checks have shown about each login or key. It holds no secret.
CREATE TABLE credentials (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    verdict TEXT,
    detail TEXT,
    checked_at DOUBLE PRECISION NOT NULL,
    parked_until DOUBLE PRECISION NOT NULL,
    probed_until DOUBLE PRECISION NOT NULL,
    last_used_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (tenant, id)
);

CREATE TABLE run_totals (
    tenant TEXT NOT NULL,
    routine_id TEXT NOT NULL REFERENCES routines (id),
    bucket_ms BIGINT NOT NULL,
    status TEXT NOT NULL,
    runs BIGINT NOT NULL,
    total_ms BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost_microusd BIGINT NOT NULL,
    PRIMARY KEY (routine_id, bucket_ms, status)
);
