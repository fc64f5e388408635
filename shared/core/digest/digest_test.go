package digest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReleasedValues(t *testing.T) {
	assert.Equal(t, "e3b0c44298fc", V1(""))
	assert.Equal(t, "2f98999732e8", V1("a.durabletask.io:443/orders"))
}
