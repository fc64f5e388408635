package parallel

// Workers is goroutines that live on between tasks. They keep the deep stack that
// an SDK call needs, which a new goroutine for each call would have to grow again.
type Workers struct {
	tasks  chan func()
	alive  chan struct{}
	closed chan struct{}
}

// NewWorkers returns up to limit workers, each of which starts when it is first needed.
func NewWorkers(limit int) *Workers {
	return &Workers{tasks: make(chan func()), alive: make(chan struct{}, limit), closed: make(chan struct{})}
}

// Close ends each worker once it is idle. A later task still runs.
func (w *Workers) Close() { close(w.closed) }

// start waits only while the most workers are all busy.
func (w *Workers) start(task func()) {
	if w == nil {
		go task()
		return
	}
	select {
	case w.tasks <- task:
		return
	default:
	}
	select {
	case w.tasks <- task:
	case w.alive <- struct{}{}:
		go w.serve(task)
	}
}

func (w *Workers) serve(task func()) {
	defer func() { <-w.alive }()
	for {
		task()
		select {
		case task = <-w.tasks:
		case <-w.closed:
			return
		}
	}
}
