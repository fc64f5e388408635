-- +goose Up
IF COL_LENGTH(N'sexton_erasure_task', N'evidence') IS NULL
ALTER TABLE sexton_erasure_task ADD evidence nvarchar(max) NULL;
