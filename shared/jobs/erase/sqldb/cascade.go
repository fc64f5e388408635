package sqldb

import (
	"context"
	"slices"
	"strings"
)

// reach returns the keys that a delete from the tables sets off. It follows
// each cascade into a table, unless stops says otherwise.
func (p *plan) reach(tables []tableName, stops func(tableName) bool) (keys []foreignKey) {
	tables = slices.Clone(tables)
	for i := 0; i < len(tables); i++ {
		for _, key := range p.keysTo[tables[i]] {
			keys = append(keys, key)
			if key.onDelete == cascades && !slices.Contains(tables, key.from) && (stops == nil || !stops(key.from)) {
				tables = append(tables, key.from)
			}
		}
	}
	return keys
}

// protectWhatStays refuses a type whose deletes could take away rows of a keep or
// set table, or change those of a keep table.
func (p *plan) protectWhatStays(ctx context.Context, db *DB) error {
	for _, staying := range p.nodes {
		if staying.deletes() {
			continue
		}
		for _, n := range p.nodes {
			if err := p.checkReach(n, staying); err != nil {
				return blame(staying.name, err)
			}
		}
		for _, key := range p.keysTo[staying.table.id] {
			for _, v := range staying.newValues {
				if hasName(key.toColumns, v.column.name) {
					return blame(staying.name, namedFault(BadValue, "ReferredTo", key.name))
				}
			}
		}
	}
	if db.dialect.listsAllKeys() {
		return nil
	}
	return p.checkSourcesAreVisible(ctx, db)
}

func hasName(names []string, wanted string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, wanted) })
}

// checkReach takes a view whose tables are not known for a view of any table.
func (p *plan) checkReach(n, staying *node) error {
	if !n.deletes() {
		return nil
	}
	if staying.keeps() && n.table.sharesRowsWith(staying.table) {
		return databaseFault(UnsafeCascade, "KeptAndDeleted")
	}
	if staying.keeps() && (len(n.table.bases) == 0 || len(staying.table.bases) == 0) {
		return databaseFault(UnsafeCascade, "OpaqueView")
	}
	keys := p.keys
	if len(n.table.bases) > 0 {
		keys = p.reach(n.table.bases, nil)
	}
	for _, key := range keys {
		if staying.harmedBy(key) {
			return namedFault(UnsafeCascade, "", key.name)
		}
	}
	return nil
}

func (n *node) harmedBy(key foreignKey) bool {
	return (len(n.table.bases) == 0 || slices.Contains(n.table.bases, key.from)) &&
		(key.onDelete == cascades || key.onDelete == overwrites && n.keeps())
}

// checkSourcesAreVisible refuses a cascade from a table that the user cannot see,
// because the catalog then also hides whether a target cascades into that table.
func (p *plan) checkSourcesAreVisible(ctx context.Context, db *DB) error {
	var visible []Place
	for _, staying := range p.nodes {
		if staying.deletes() {
			continue
		}
		keys := slices.DeleteFunc(slices.Clone(p.keys), func(key foreignKey) bool { return !staying.harmedBy(key) })
		var seen []tableName
		for i := 0; i < len(keys); i++ {
			source := keys[i].to
			if slices.Contains(seen, source) {
				continue
			}
			seen = append(seen, source)
			if visible == nil {
				var err error
				if visible, err = db.dialect.allColumns(ctx, db, p.schemas()); err != nil {
					return err
				}
			}
			if !slices.ContainsFunc(visible, func(place Place) bool { return place.table == source }) {
				return blame(staying.name, namedFault(UnsafeCascade, "HiddenTable", keys[i].name))
			}
			for _, key := range p.keys {
				if key.from == source && key.onDelete == cascades {
					keys = append(keys, key)
				}
			}
		}
	}
	return nil
}

// holdForForeignKeys keeps a row while another target's rows refer to it. Where a view or
// a cascade through another table lies between the two, single rows cannot be matched. It
// returns those targets, to be worked first, and awaits any whose rows it could put out of sight.
func (p *plan) holdForForeignKeys(d dialect, n *node) (indirect []*node, err error) {
	if !n.deletes() {
		return nil, nil
	}
	isTarget := func(name tableName) bool {
		return slices.ContainsFunc(p.nodes, func(other *node) bool { return other.deletes() && other.table.id == name })
	}
	for _, key := range p.reach(n.table.bases, isTarget) {
		for _, other := range p.nodes {
			if other.keeps() || !slices.Contains(other.table.bases, key.from) {
				continue
			}
			if key.to == n.table.id && key.from == other.table.id {
				ref, err := referenceOf(d, other.table, n.table, key)
				if err != nil {
					return nil, err
				}
				ref.from = other
				n.referrers = append(n.referrers, ref)
				continue
			}
			indirect = append(indirect, other)
			var endangered []*node
			if key.onDelete == cascades {
				endangered = other.children
			} else if key.onDelete == overwrites && slices.ContainsFunc(other.selectsBy(), func(c column) bool { return hasName(key.fromColumns, c.name) }) {
				endangered = []*node{other}
			}
			for _, first := range endangered {
				if first != n {
					n.awaited = append(n.awaited, first)
				}
			}
		}
	}
	return indirect, nil
}
