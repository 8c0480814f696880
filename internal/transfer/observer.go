package transfer

// Observer follows a copy, at either end.
type Observer interface {
	// Began gets the size of all files.
	Began(bytes int64)
	// Advanced counts bytes that were sent or, without sent, that the receiver had already.
	Advanced(bytes int64, sent bool)
	// Ended follows each regular file. The change is usually empty.
	Ended(path string, change Change)
	// Skipped is for what can't travel, such as a socket.
	Skipped(path, why string)
}

type unobserved struct{}

func (unobserved) Began(int64)            {}
func (unobserved) Advanced(int64, bool)   {}
func (unobserved) Ended(string, Change)   {}
func (unobserved) Skipped(string, string) {}

func orUnobserved(observer Observer) Observer {
	if observer == nil {
		return unobserved{}
	}
	return observer
}
