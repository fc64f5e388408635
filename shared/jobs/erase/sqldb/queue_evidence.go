package sqldb

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
)

// Format returns the format of the task table: 1 or [TableFormat].
func (q *Queue) Format(ctx context.Context) (int, error) {
	if err := q.Check(ctx); err != nil {
		return 0, err
	}
	q.sawEvidence.Store(false)
	has, err := q.hasEvidence(ctx)
	switch {
	case err != nil:
		return 0, err
	case has:
		return TableFormat, nil
	default:
		return 1, nil
	}
}

// hasEvidence asks the catalog, because a query that fails would fill the server's log.
// It remembers only a yes, so that a running worker notices a migration.
func (q *Queue) hasEvidence(ctx context.Context) (bool, error) {
	if q.sawEvidence.Load() {
		return true, nil
	}
	var column string
	switch q.db.dialect.(type) {
	case postgres:
		column = "pg_attribute WHERE attrelid = to_regclass('" + TaskTable + "') AND attname = 'evidence'"
	case mySQL:
		column = "information_schema.columns WHERE table_schema = DATABASE() AND table_name = '" + TaskTable + "' AND column_name = 'evidence'"
	case sqlServer:
		column = "sys.columns WHERE object_id = OBJECT_ID(N'" + TaskTable + "') AND name = N'evidence'"
	default:
		column = "pragma_table_info('" + TaskTable + "') WHERE name = 'evidence'"
	}
	found, err := q.db.conn.Int(ctx, "SELECT COUNT(*) FROM "+column)
	q.sawEvidence.Store(found > 0)
	return found > 0, err
}

// evidenceChoice is SQL for the evidence that a read needs. Lists leave out what they can, since it is large.
type evidenceChoice string

const (
	withoutEvidence evidenceChoice = "NULL"
	withEvidence    evidenceChoice = "COALESCE(evidence, '')"
	// withFailedEvidence is for the target and the constraint of a task's error.
	withFailedEvidence evidenceChoice = "CASE WHEN error_cause IS NOT NULL THEN evidence END"
	// withHeldEvidence is for tasks that were held, but have another state by now.
	withHeldEvidence evidenceChoice = `CASE WHEN state <> 'held' AND evidence LIKE '%held_at%' THEN evidence END`
)

func (q *Queue) evidenceColumn(ctx context.Context, choice evidenceChoice) (string, error) {
	if choice != withoutEvidence {
		if has, err := q.hasEvidence(ctx); err != nil || has {
			return string(choice), err
		}
	}
	return string(withoutEvidence), nil
}

// attachEvidence leaves the task without evidence if the stored text is damaged
// or of a later version. No write replaces that text then.
func attachEvidence(task *erase.Task, stored string) {
	evidence := erase.Evidence{Version: erase.EvidenceVersion}
	if stored != "" && (json.Unmarshal([]byte(stored), &evidence) != nil || evidence.Version != erase.EvidenceVersion) {
		return
	}
	// The columns decide: a retry or an earlier release changes them and not the evidence.
	if evidence.Failure != nil && task.Error != nil && evidence.Failure.Cause == task.Error.Cause && evidence.Failure.Code == task.Error.Code {
		task.Error.Target, task.Error.Constraint = evidence.Failure.Target, evidence.Failure.Constraint
	}
	evidence.Failure = nil
	task.Evidence = &evidence
}

// updateWithEvidence stores the evidence in the same statement as the changes, so that the counts agree.
func (q *Queue) updateWithEvidence(ctx context.Context, task erase.Task, changes, only condition) error {
	if task.Evidence != nil {
		evidence := *task.Evidence
		evidence.Failure = task.Error
		text, err := json.Marshal(evidence)
		if err != nil {
			return fault.Of(err)
		}
		changes = where(changes.text+", evidence = ?", append(slices.Clone(changes.args), asciiJSON(text))...)
	}
	return q.update(ctx, task.ID, changes, only)
}

// asciiJSON escapes all other characters, which a database's encoding may lack.
func asciiJSON(text []byte) string {
	var ascii strings.Builder
	for _, r := range string(text) {
		if r < utf8.RuneSelf {
			ascii.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&ascii, `\u%04x`, unit)
		}
	}
	return ascii.String()
}
