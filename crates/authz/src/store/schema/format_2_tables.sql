-- Times are microseconds since 1970. A `_hash` column holds the hash that `text.rs` defines.

-- A replica of format 1 reads the controls in each of its transactions, and does all its other
-- writing to tables that get new names here. So from now on its statements fail.
CREATE TABLE toolgate_controls (version BIGINT NOT NULL, state TEXT NOT NULL);
INSERT INTO toolgate_controls SELECT controls_version, controls FROM toolgate_meta;
ALTER TABLE toolgate_meta DROP COLUMN controls_version;
ALTER TABLE toolgate_meta DROP COLUMN controls;

-- When the caller's counted refusals are to be entered.
ALTER TABLE toolgate_callers ADD COLUMN counts_due_at BIGINT;

ALTER TABLE toolgate_sessions RENAME TO toolgate_audit_sessions;
ALTER TABLE toolgate_audit_sessions ADD COLUMN id_hash BIGINT NOT NULL DEFAULT 0;
ALTER TABLE toolgate_audit_sessions ADD COLUMN caller_hash BIGINT NOT NULL DEFAULT 0;
-- Set in the transaction that counts the session as deleted. Its rows are removed afterwards.
ALTER TABLE toolgate_audit_sessions ADD COLUMN deleted_at BIGINT;

CREATE TABLE toolgate_audit_entries (
    position {position},
    entered_at BIGINT NOT NULL,
    session_hash BIGINT NOT NULL,
    caller_hash BIGINT NOT NULL,
    decision_hash BIGINT NOT NULL,
    call_hash BIGINT,
    tool_hash BIGINT,
    -- Of the ids of all the policies that decided.
    policies_hash BIGINT,
    packed {bytes} NOT NULL
);

-- The lists of policies that a policy is in. A row may repeat, so that no writer waits for another.
CREATE TABLE toolgate_policy_lists (policy_hash BIGINT NOT NULL, policies_hash BIGINT NOT NULL);

-- The times in each run of positions.
CREATE TABLE toolgate_spans (
    number BIGINT PRIMARY KEY,
    earliest BIGINT NOT NULL,
    latest BIGINT NOT NULL
);

-- For rules with a limit: when one caller has used one rule, and how much. `id` is a hash of both.
CREATE TABLE toolgate_counters (
    id BIGINT PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    uses {bytes} NOT NULL
);

-- For rules that ask a person. `arguments` is apart from `state`, so that it can be erased.
CREATE TABLE toolgate_approvals (
    id TEXT PRIMARY KEY,
    caller_hash BIGINT NOT NULL,
    requested_at BIGINT NOT NULL,
    -- Null once the request has expired or its approval is spent.
    expires_at BIGINT,
    state TEXT NOT NULL,
    arguments {bytes}
);
