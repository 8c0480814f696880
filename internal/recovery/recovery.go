// Package recovery keeps a panic in a plugin from taking the controller, the webhook or the command line down.
package recovery

import "fmt"

// Call calls a function, and returns its panic as an error.
func Call(function func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	function()
	return nil
}
