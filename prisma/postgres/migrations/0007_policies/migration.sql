CREATE TABLE dibs.policies (
  namespace TEXT COLLATE "C" PRIMARY KEY,
  version BIGINT NOT NULL,
  pattern TEXT,
  pattern_message TEXT,
  min_length INTEGER,
  max_length INTEGER,
  refuse_profanity BOOLEAN,
  reserved TEXT NOT NULL
);

INSERT INTO dibs.settings (name, value) VALUES ('policyVersion', '0');
