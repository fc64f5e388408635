package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync/atomic"
	"time"

	"sexton/shared/testbed/taskhub"
)

// startCapped gives a hub with pages of 100, and a container whose first blobs are to be live.
func startCapped(live int) (c collection, err error) {
	if c, err = startCollection(live+100, 0, hexName); err != nil {
		return c, err
	}
	c.hub.Close()
	c.orphans = 100
	c.hub, err = taskhub.Start(taskhub.Options{Latency: roundTrip})
	return c, err
}

// planByDefault plans with no flag but the required ones.
func (c collection) planByDefault() (measurement, error) {
	var planned planResult
	sexton, err := c.run(&planned, "collect", "plan", "--out", filepath.Join(c.dir, "plan"), "--longest-signal-delay", "0")
	if err == nil && planned.Orphans.Blobs != c.orphans {
		err = fmt.Errorf("plan found %d orphans, not %d", planned.Orphans.Blobs, c.orphans)
	}
	return sexton, err
}

// busyEntities plans while entities, picked at random, are written at that rate each. Every one keeps an old blob.
// With newcomers, an entity is also created every 10 ms.
func busyEntities(count, writesEach int, newcomers bool) (met bool, err error) {
	c, err := startCapped(count)
	if err != nil {
		return false, err
	}
	defer c.close()
	write := func(i int) {
		c.hub.PutEntities(taskhub.Entity{ID: fmt.Sprint("@counter@", i), Modified: time.Now(), State: `{"saved":"blob:v1:` + container + ":" + hexName(i) + `"}`})
	}
	for i := range count {
		write(i)
	}
	writing, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		for started, writes := time.Now(), 0; writing.Err() == nil; time.Sleep(time.Millisecond) {
			for ; float64(writes) < time.Since(started).Seconds()*float64(count*writesEach); writes++ {
				write(rand.IntN(count))
			}
			if newcomers {
				c.hub.PutEntities(taskhub.Entity{ID: fmt.Sprint("@counter@", count+int(time.Since(started)/(10*time.Millisecond))), Modified: time.Now(), State: "1"})
			}
		}
	}()
	sexton, err := c.planByDefault()
	if err != nil {
		return false, err
	}
	return judge(sexton.elapsed < time.Minute, fmt.Sprintf("%.1f s and %d calls", sexton.elapsed.Seconds(), c.hub.Calls()), "60 s"), nil
}

// fanOut counts the queries for 150 instances of one instant, whose ids differ only in their last digits.
func (bench) fanOut() (met bool, err error) {
	const children = 150
	c, err := startCapped(children)
	if err != nil {
		return false, err
	}
	defer c.close()
	at := time.Now().AddDate(0, -1, 0)
	for i := range children {
		c.hub.Put(taskhub.Instance{ID: fmt.Sprint(hexName(0), ":", i), Status: taskhub.Completed, Created: at, History: []taskhub.Event{
			taskhub.ExecutionStarted(at, "blob:v1:"+container+":"+hexName(i)),
		}})
	}
	var queries atomic.Int64
	c.hub.SetHook(func(call string) error {
		if call == "QueryInstances" {
			queries.Add(1)
		}
		return nil
	})
	if _, err := c.planByDefault(); err != nil {
		return false, err
	}
	return judge(queries.Load() < 300, fmt.Sprint(queries.Load(), " queries"), "under 300"), nil
}
