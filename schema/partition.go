package schema

import "regexp"

var transformedKey = regexp.MustCompile(`^(year|month|day|hour|bucket\[\d+\]|truncate\[\d+\])\((.+)\)$`)

// SplitPartitionKey reads a key such as day(at) or bucket[16](id). One that is only a column has no transform.
func SplitPartitionKey(key string) (transform, column string) {
	if parts := transformedKey.FindStringSubmatch(key); parts != nil {
		return parts[1], parts[2]
	}
	return "", key
}
