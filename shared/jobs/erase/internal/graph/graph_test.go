package graph_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/jobs/erase/internal/graph"
)

func TestUnrelatedVerticesKeepTheirOrder(t *testing.T) {
	assert.Equal(t, [][]int{{0}, {2, 3}, {1}, {4}}, graph.Components([][]int{{}, {3}, {3}, {2}, {4}}))
}

func TestComponentsAgreeWithReachability(t *testing.T) {
	const size = 9
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		before := make([][]int, size)
		var reaches [size][size]bool
		for range random.IntN(2 * size) {
			v, w := random.IntN(size), random.IntN(size)
			before[v], reaches[v][w] = append(before[v], w), true
		}
		for via := range size {
			reaches[via][via] = true
			for v := range size {
				for w := range size {
					reaches[v][w] = reaches[v][w] || reaches[v][via] && reaches[via][w]
				}
			}
		}
		position := map[int]int{}
		for i, component := range graph.Components(before) {
			for _, v := range component {
				position[v] = i
			}
		}
		require.Len(t, position, size)
		for v := range size {
			for w := range size {
				require.Equal(t, reaches[v][w] && reaches[w][v], position[v] == position[w], before)
				require.True(t, !reaches[v][w] || position[w] <= position[v], before)
			}
		}
	}
}
