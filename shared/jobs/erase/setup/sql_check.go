package setup

import (
	"context"
	"maps"
	"slices"

	"sexton/shared/core/doctor"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/sqldb"
)

const coverageCheck doctor.Check = "erase.coverage"

// checkCoverage names the tables that each type seems to have forgotten.
func (s *Session) checkCoverage(ctx context.Context, plan erase.Plan) (findings []doctor.Finding) {
	for _, name := range slices.Sorted(maps.Keys(plan)) {
		var others []erase.Erasure
		for _, other := range slices.Sorted(maps.Keys(plan)) {
			if other != name {
				others = append(others, plan[other])
			}
		}
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		gaps, err := sqldb.Gaps(ctx, plan[name], others)
		cancel()
		// A failure that names a target was reported with that target.
		if err != nil && fault.Of(err).Target == "" {
			findings = append(findings, coverageCheck.Unknown(name+": the catalog could not be read: "+fault.Of(err).Error()))
		}
		for _, gap := range gaps {
			findings = append(findings, gapFinding(name, gap))
		}
	}
	return findings
}

func gapFinding(typeName string, gap sqldb.Gap) doctor.Finding {
	const unlisted = ", and is neither a target nor kept"
	subject := typeName + ": " + gap.Table
	switch {
	case gap.OverGuard:
		return coverageCheck.Warn(subject+" is a view of a guard's table, and could delete the row of a tenant that is being restored at that moment",
			"make the table itself the target")
	case gap.Stays:
		return coverageCheck.Warn(subject+" stays, but refers to "+gap.RefersTo+" by "+gap.Column+", so those rows cannot be deleted",
			"set "+gap.Column+" to null, or anonymise "+gap.RefersTo+" instead")
	case gap.Cascades:
		return coverageCheck.Warn(subject+" loses rows by a cascade from "+gap.RefersTo+unlisted, "add an sql entry, so that its rows go in batches and are counted")
	case gap.RefersTo != "":
		return coverageCheck.Warn(subject+" refers to "+gap.RefersTo+" by "+gap.Column+unlisted, "add an sql entry for it, or a keep entry with the reason")
	default:
		return coverageCheck.Warn(subject+" has the column "+gap.Column+unlisted, "add an sql entry for it, or a keep entry with the reason")
	}
}

// entryFixes says what to do about an entry that does not suit the schema, by cause and code.
var entryFixes = map[fault.Cause]map[string]string{
	sqldb.UnsupportedColumn: {"": "name a column of text, whole numbers or GUIDs"},
	sqldb.RowSecurity: {"": "a policy or a view may hide rows, which would pass for gone. For a target, add `- row_security: SETTING` if the policy goes by that " +
		"setting and the tenant's column alone, and the target has no match: collation. Otherwise, and for a guard, give BYPASSRLS to Sexton's user or to the view's owner. A view may not call a function of yours or read the current user"},
	sqldb.UnsafeGuard: {
		"":           "no row of the table meets the guard's where, so every tenant would pass for gone; check its values, letter for letter",
		"OpaqueView": "the view shows no row, and Sexton cannot read all of its definition; guard the table itself or, on MySQL, grant SHOW VIEW",
		"Collation":  "a target in another database has match: collation, and compares ids otherwise than the guard; give both columns one type and collation, or remove match",
	},
	sqldb.UnsupportedRelation: {
		"":                 "name the table itself; SQLite cannot delete through a view",
		"MaterializedView": "name the table itself; a materialized view shows the past",
		"BrokenForeignKey": "repair that foreign key, or let Sexton's user see the columns that it names",
	},
	sqldb.AmbiguousTable: {"": "several schemas have a table of that name; write it as SCHEMA.TABLE"},
	sqldb.UnsafeSession:  {"": "reset session_replication_role for Sexton's user; as replica, foreign keys and triggers do nothing"},
	sqldb.UnsafeCascade: {
		"":               "a delete would reach this table through that foreign key; change its ON DELETE, or anonymise the table that it refers to",
		"KeptAndDeleted": "the type also deletes from this table, from one that it inherits from, or from a view that reads it; remove one of the two entries",
		"OpaqueView":     "Sexton cannot tell which tables a view of this type reads; name the table itself or, on MySQL, grant SHOW VIEW and SELECT on them",
		"HiddenTable":    "that foreign key cascades from a table that Sexton cannot see; add a keep entry for it, and grant SELECT",
	},
	sqldb.BadParent: {
		"":            "give parent_column, a column of the parent that a key or an index makes unique by itself",
		"TypesDiffer": "the column's type cannot be compared with that of the parent's key; check column and parent_column",
		"OwnTable":    "on SQL Server, a table cannot be its own parent; give its rows the tenant's column",
	},
	sqldb.BadValue: {
		"":             "give that column a fixed value of its type and length, and a date as 2031-01-31",
		sqldb.NoColumn: "where or set names a column that the table does not have",
		"Generated":    "that column is computed; set the columns that it is computed from",
		"NotNull":      "that column cannot be null; give it a value",
		"Unique":       "that column is part of a unique key, so two rows cannot get one value; set it to null",
		"ReferredTo":   "that foreign key refers to a column of set; leave the column out",
	},
}

func entryFix(failure *fault.Error) (fix string, known bool) {
	if failure.Cause == erase.BadTenant && failure.Code == erase.UnguardedID {
		return "guard a column that holds the kind of id that the type declares", true
	}
	fixes, known := entryFixes[failure.Cause]
	if fix, ok := fixes[failure.Code]; ok {
		return fix, true
	}
	return fixes[""], known
}
