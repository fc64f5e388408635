//go:build !unix

package cli

import "os"

// awaitClosedPipe cannot tell here, so a closed pipe shows at the first write.
func awaitClosedPipe(*os.File) bool { return false }
