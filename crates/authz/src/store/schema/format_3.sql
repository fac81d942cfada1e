-- Counts of the decisions in the entries. `subject` is a hash of what is counted, and of the
-- length of the interval that begins at `starts_at`.
CREATE TABLE toolgate_tallies (
    subject BIGINT NOT NULL,
    starts_at BIGINT NOT NULL,
    allowed BIGINT NOT NULL,
    denied BIGINT NOT NULL,
    advisory_denied BIGINT NOT NULL,
    redacted BIGINT NOT NULL,
    PRIMARY KEY (subject, starts_at)
);
CREATE INDEX toolgate_tallies_age ON toolgate_tallies (starts_at);

-- The entries up to this position are counted.
CREATE TABLE toolgate_tallied (position BIGINT NOT NULL);
INSERT INTO toolgate_tallied VALUES (0);

CREATE TABLE toolgate_seen_callers (
    caller_hash BIGINT PRIMARY KEY,
    caller TEXT NOT NULL,
    lowercase TEXT NOT NULL,
    seen_at BIGINT NOT NULL
);
CREATE INDEX toolgate_seen_callers_age ON toolgate_seen_callers (seen_at, caller_hash);

-- See `mentions.rs`.
CREATE TABLE toolgate_mentions (
    mention BIGINT NOT NULL,
    position BIGINT NOT NULL,
    PRIMARY KEY (mention, position)
);
CREATE INDEX toolgate_mentions_position ON toolgate_mentions (position);

-- Who is signed in to the console. `id` is a digest of their cookie.
CREATE TABLE toolgate_sign_ins (
    id TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    sealed {bytes} NOT NULL
);
