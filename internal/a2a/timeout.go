package a2a

import (
	"math"
	"net/http"
	"strconv"
	"time"
)

// timeoutHeader says how long a gRPC caller will wait. Its server gives the call up after that time.
const timeoutHeader = "Grpc-Timeout"

var timeoutUnits = map[byte]time.Duration{
	'H': time.Hour, 'M': time.Minute, 'S': time.Second, 'm': time.Millisecond, 'u': time.Microsecond, 'n': time.Nanosecond,
}

// Timeout returns how long a request's headers say that its caller will wait. Zero is no limit, so one that has expired is 1 ns.
func Timeout(header http.Header) time.Duration {
	value := header.Get(timeoutHeader)
	if value == "" {
		return 0
	}
	amount, err := strconv.ParseUint(value[:len(value)-1], 10, 32)
	unit, isKnown := timeoutUnits[value[len(value)-1]]
	if err != nil || !isKnown || time.Duration(amount) > math.MaxInt64/2/unit {
		return 0
	}
	return max(time.Duration(amount)*unit, 1)
}

// SetTimeout makes a request's headers say that its caller will wait for so long.
func SetTimeout(header http.Header, timeout time.Duration) {
	const largestAmount = 99_999_999 // gRPC allows eight digits.
	for _, unit := range []byte("mSH") {
		if amount := timeout / timeoutUnits[unit]; amount <= largestAmount {
			header.Set(timeoutHeader, strconv.FormatInt(int64(amount), 10)+string(unit))
			return
		}
	}
}

// RemoveTimeout is for a request that is not bound by its caller's patience.
func RemoveTimeout(header http.Header) { delete(header, timeoutHeader) }

// TimeLeft returns the time until a deadline. It is never zero, which would leave the caller's own figure in place.
func TimeLeft(deadline time.Time) time.Duration { return max(time.Until(deadline), time.Millisecond) }
