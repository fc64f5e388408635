ALTER TABLE sexton_erasure_task ADD COLUMN IF NOT EXISTS evidence text;
