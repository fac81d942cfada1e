CREATE TABLE toolgate_meta (
    schema_version BIGINT NOT NULL,
    controls_version BIGINT NOT NULL,
    controls TEXT NOT NULL
);
INSERT INTO toolgate_meta VALUES (1, 0, '{}');
CREATE TABLE toolgate_keys (name TEXT PRIMARY KEY, pem TEXT NOT NULL);
CREATE TABLE toolgate_callers (
    key TEXT PRIMARY KEY,
    last_seen BIGINT NOT NULL,
    state TEXT NOT NULL
);
CREATE TABLE toolgate_sessions (
    number {serial},
    id TEXT NOT NULL UNIQUE,
    caller_key TEXT NOT NULL,
    caller TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    closed_at BIGINT,
    seal TEXT
);
CREATE INDEX toolgate_sessions_unsealed ON toolgate_sessions (closed_at)
    WHERE closed_at IS NOT NULL AND seal IS NULL;
CREATE TABLE toolgate_entries (position {position}, session_id TEXT NOT NULL, entry TEXT NOT NULL);
CREATE INDEX toolgate_entries_session ON toolgate_entries (session_id);
CREATE TABLE toolgate_receipts (id TEXT PRIMARY KEY, received_at BIGINT NOT NULL);
