// Package examples holds pipeline files to start from.
package examples

import _ "embed"

// MySQLToIceberg is the pipeline that the demo runs.
//
//go:embed mysql-to-iceberg.yaml
var MySQLToIceberg []byte
