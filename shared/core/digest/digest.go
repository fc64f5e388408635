// Package digest owns the hash that is stored: a message's hub, a checkpoint's
// rule and a leftover's token. Its values are part of those formats.
package digest

import (
	"crypto/sha256"
	"encoding/hex"
)

// V1 returns the first 12 hex digits of the text's SHA-256. It must never change.
func V1(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}
