INSERT INTO sexton_erasure_task VALUES
(1, 'events', 't1', NULL, 1, 'completed', 1200, 0, 0, NULL, NULL, NULL, NULL,
 '2026-01-01 10:00:00.000', '2026-01-01 10:05:00.125', '2026-01-01 10:05:02.250', NULL, '2026-01-01 10:05:02.250', NULL, 1),
(2, 'files', 't2', '2026-01-08 10:00:00', 1, 'pending', 3, 1, 2, 'storage', 'immutable', 409, 'BlobImmutableDueToLegalHold',
 '2026-01-01 10:00:00.000', '2026-01-08 10:00:00.000', '2026-01-08 10:05:00.000', '2999-01-01 00:00:00.000', NULL, NULL, 2);
