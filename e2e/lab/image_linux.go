package lab

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
)

// Busybox is an image in every daemon: a static busybox, with no libc and no passwd.
const Busybox = "localhost/busybox:latest"

// Import makes an image of a tar archive of a root directory.
func (d *Daemon) Import(image string, archive io.Reader) error {
	if _, err := d.Request(http.MethodPost, "/images/create?fromSrc=-&changes=ENV+PATH%3D/usr/local/bin:/usr/bin:/bin&repo="+image, archive); err != nil {
		return err
	}
	// A failed import still answers 200.
	_, err := d.Request(http.MethodGet, "/images/"+image+"/json", nil)
	return err
}

func (d *Daemon) importBusybox() error {
	const path = "/bin/busybox"
	program, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("the test image needs busybox-static: %w", err)
	}
	applets, err := exec.Command(path, "--list").Output()
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	err = errors.Join(
		w.WriteHeader(&tar.Header{Name: "bin/", Typeflag: tar.TypeDir, Mode: 0o755}),
		w.WriteHeader(&tar.Header{Name: "bin/busybox", Mode: 0o755, Size: int64(len(program))}),
	)
	_, written := w.Write(program)
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			err = errors.Join(err, w.WriteHeader(&tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox", Mode: 0o777}))
		}
	}
	if err := errors.Join(err, written, w.Close()); err != nil {
		return err
	}
	return d.Import(Busybox, &archive)
}
