-- +goose Up
-- MySQL has no ADD COLUMN IF NOT EXISTS.
SET @sexton_migration = IF(
    EXISTS (SELECT 1 FROM information_schema.columns
            WHERE table_schema = DATABASE() AND table_name = 'sexton_erasure_task' AND column_name = 'evidence'),
    'DO 0',
    'ALTER TABLE sexton_erasure_task ADD COLUMN evidence longtext');
PREPARE sexton_migration FROM @sexton_migration;
EXECUTE sexton_migration;
DEALLOCATE PREPARE sexton_migration;
