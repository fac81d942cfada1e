DROP TABLE toolgate_entries;

CREATE INDEX toolgate_callers_counts_due ON toolgate_callers (counts_due_at)
    WHERE counts_due_at IS NOT NULL;

CREATE UNIQUE INDEX toolgate_sessions_id ON toolgate_audit_sessions (id_hash);
CREATE INDEX toolgate_sessions_caller ON toolgate_audit_sessions (caller_hash, number);
CREATE INDEX toolgate_sessions_open ON toolgate_audit_sessions (number) WHERE closed_at IS NULL;
CREATE INDEX toolgate_sessions_sealed ON toolgate_audit_sessions (closed_at)
    WHERE seal IS NOT NULL AND deleted_at IS NULL;
CREATE INDEX toolgate_sessions_deleted ON toolgate_audit_sessions (deleted_at)
    WHERE deleted_at IS NOT NULL;

-- A session and a call have few enough entries to sort, and these indexes are smaller for it.
CREATE INDEX toolgate_entries_session ON toolgate_audit_entries (session_hash);
CREATE INDEX toolgate_entries_call ON toolgate_audit_entries (call_hash)
    WHERE call_hash IS NOT NULL;
CREATE INDEX toolgate_entries_caller ON toolgate_audit_entries (caller_hash, position);
CREATE INDEX toolgate_entries_decision ON toolgate_audit_entries (decision_hash, position);
CREATE INDEX toolgate_entries_tool ON toolgate_audit_entries (tool_hash, position)
    WHERE tool_hash IS NOT NULL;
CREATE INDEX toolgate_entries_policies ON toolgate_audit_entries (policies_hash, position)
    WHERE policies_hash IS NOT NULL;

CREATE INDEX toolgate_policy_lists_policy ON toolgate_policy_lists (policy_hash, policies_hash);
CREATE INDEX toolgate_spans_latest ON toolgate_spans (latest);
CREATE INDEX toolgate_approvals_caller ON toolgate_approvals (caller_hash)
    WHERE expires_at IS NOT NULL;
CREATE INDEX toolgate_approvals_expiry ON toolgate_approvals (expires_at)
    WHERE expires_at IS NOT NULL;
CREATE INDEX toolgate_approvals_age ON toolgate_approvals (requested_at);
