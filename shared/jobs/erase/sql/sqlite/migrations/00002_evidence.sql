-- +goose Up
-- SQLite cannot make this conditional. Repeated, it fails and changes nothing.
ALTER TABLE sexton_erasure_task ADD COLUMN evidence TEXT;
