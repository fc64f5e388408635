package fault

import "errors"

// Problem is what keeps a rule from doing its work until the operator acts.
// It names no row, so it is safe to show, to log and to store.
type Problem struct {
	Cause  Cause  `json:"cause"`
	Detail string `json:"detail"`
	Fix    string `json:"fix"`
	// Err is a refused call that showed it, if there was one. Only --debug shows it.
	Err error `json:"-"`
}

func (p *Problem) Error() string { return p.Detail + "; " + p.Fix }

// Unwrap gives the problem its cause for a log line.
func (p *Problem) Unwrap() error { return Wrap(p.Err, &Error{Cause: p.Cause}) }

// ProblemIn returns the problem within err, or nil.
func ProblemIn(err error) *Problem {
	problem, _ := errors.AsType[*Problem](err)
	return problem
}
