package collecttest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestApplyWithoutThePlansMarkerSettingIsNoSuccess(t *testing.T) {
	for _, c := range []struct{ hub, setting, value string }{
		{"", "PAYLOAD_UNMARKED", "delete"},
		{"", "PAYLOAD_EXTRA_MARKERS", "durabletask_sha256"},
		{"HUBS__orders__", "PAYLOAD_UNMARKED", "delete"},
	} {
		setting := c.hub + c.setting
		t.Run(setting, func(t *testing.T) {
			h := newFixture(t, 1)
			delete(h.Settings, connectionSetting)
			delete(h.Settings, "PAYLOAD_UNMARKED")
			h.Settings[c.hub+connectionSetting], h.Settings[setting] = h.hub.ConnectionString(), c.value
			h.plan()

			delete(h.Settings, setting)
			assert.Contains(t, h.Stderr(3, applyArgs()...), setting)
			assert.Equal(t, "incomplete", h.apply(3).Run.Ending)
			assert.Len(t, h.gone(), 2, "only the marked orphans")

			h.Settings[setting] = c.value
			h.apply(0)
			assert.ElementsMatch(t, h.planned(), h.gone())
		})
	}
}
