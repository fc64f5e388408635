package sqldb

import (
	"context"
	"slices"

	"sexton/shared/core/fault"
)

// meetsTrigger reports whether MySQL refused a statement because a trigger writes to a table
// that it reads, as one that keeps a count in the parent's row does.
func meetsTrigger(d dialect, err error) bool {
	_, isMySQL := d.(mySQL)
	return isMySQL && err != nil && fault.Of(err).Code == "1442"
}

// changeInTwoSteps locks the rows, and then changes them by a statement that reads no other table.
func changeInTwoSteps(ctx context.Context, s session, c change) (changed int64, err error) {
	t := c.table
	err = s.transaction(ctx, func(ctx context.Context, tx *DB) error {
		changed = 0
		within := session{db: tx}
		keys, err := within.values(ctx, mySQL{}.lockBatch(c), t.key)
		if err != nil {
			return err
		}
		var steps []change
		for some := range slices.Chunk(keys, keysPerStatement(t)) {
			step := change{table: t, set: c.set, where: withKeys(tx.dialect, t, some), limit: len(some)}
			// A key that does not survive being read and sent back could name another row.
			same, err := within.number(ctx, both(step.where, c.where)("r").within("SELECT COUNT(*) FROM "+t.quoted+" r WHERE ", " FOR UPDATE"))
			if err != nil {
				return err
			}
			if same != int64(len(some)) {
				return errIncomplete
			}
			steps = append(steps, step)
		}
		for _, step := range steps {
			rows, err := within.exec(ctx, tx.dialect.change(step))
			if err != nil {
				return err
			}
			changed += rows
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return changed, nil
}
