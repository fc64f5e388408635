// Package graph orders things that refer to each other, such as tables and rows.
package graph

import "slices"

// Components splits a graph into its strongly connected components: the vertices
// of a cycle share one, and any other vertex has its own. before[v] lists the
// vertices that must come before v, and the components are returned in such an
// order. Where the edges leave a choice, lower vertices come first.
//
// It is Tarjan's algorithm with a stack of its own, since a chain of rows can be long.
func Components(before [][]int) [][]int {
	type frame struct{ vertex, nextEdge int }
	var (
		components [][]int
		open       []int
		visits     int
		// visited is 0 for a vertex that was not reached yet.
		visited = make([]int, len(before))
		lowest  = make([]int, len(before))
		closed  = make([]bool, len(before))
	)
	for root := range before {
		if visited[root] != 0 {
			continue
		}
		for path := []frame{{vertex: root}}; len(path) > 0; {
			top := &path[len(path)-1]
			v := top.vertex
			if visited[v] == 0 {
				visits++
				visited[v], lowest[v], open = visits, visits, append(open, v)
			}
			if top.nextEdge < len(before[v]) {
				w := before[v][top.nextEdge]
				if visited[w] == 0 {
					path = append(path, frame{vertex: w}) // this edge is looked at again afterwards
					continue
				}
				if !closed[w] {
					lowest[v] = min(lowest[v], lowest[w])
				}
				top.nextEdge++
				continue
			}
			path = path[:len(path)-1]
			if lowest[v] == visited[v] {
				start := len(open)
				for !closed[v] {
					start--
					closed[open[start]] = true
				}
				components, open = append(components, slices.Sorted(slices.Values(open[start:]))), open[:start]
			}
		}
	}
	return components
}
