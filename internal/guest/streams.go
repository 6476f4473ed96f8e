package guest

import (
	"os"

	"github.com/sbx-run/sbx/internal/wire"
)

// streamed returns the command's end of a pipe whose bytes travel on a channel.
func streamed(host *wire.Conn, channel wire.Channel) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	stream := host.Channel(channel)
	if channel == wire.Stdin {
		go func() {
			_ = wire.Copy(w, stream)
			_ = w.Close()
		}()
		return r, nil
	}
	go sendOutput(stream, r)
	return w, nil
}

// sendOutput closes the file when the host side stops reading, so that the
// command meets a broken pipe.
func sendOutput(stream *wire.Stream, output *os.File) {
	_ = wire.Copy(stream, output)
	_ = stream.CloseWrite()
	_ = output.Close()
}
