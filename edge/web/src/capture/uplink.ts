/** One WebRTC connection that carries the camera to the box, set up by WHIP. */

import { request } from "../box/http.ts";
import type { Triple } from "../box/scans.ts";
import { onAbort } from "../time.ts";

const MAX_BITRATE = 8_000_000;

export type PhoneMessage = { type: "gravity"; up: Triple } | { type: "visibility"; hidden: boolean };

/** With none of these, it is for a new scan. */
export type Wish = {
  /** A live scan to go on with. */
  scan?: string;
  /** A finished scan to add to. */
  add?: string;
  /** The user was asked, and takes another device's place. */
  insist?: "1";
};

export class Uplink {
  // The box is on the same network, and finds us by the packets that we send it.
  private readonly peer = new RTCPeerConnection({ iceServers: [], bundlePolicy: "max-bundle" });
  private readonly video: RTCRtpTransceiver;
  private readonly channel: RTCDataChannel;

  constructor(track: MediaStreamTrack, signal: AbortSignal) {
    this.video = this.peer.addTransceiver(track, {
      direction: "sendonly",
      sendEncodings: [{ maxBitrate: MAX_BITRATE }],
    });
    this.channel = this.peer.createDataChannel("phone");
    onAbort(signal, () => this.peer.close());
  }

  get state(): RTCPeerConnectionState {
    return this.peer.connectionState;
  }

  /** Gives the scan's id. */
  async connect(wish: Wish & { sender: string }): Promise<string> {
    preferH264(this.video);
    await this.peer.setLocalDescription();
    const response = await request(`/whip?${new URLSearchParams(wish)}`, {
      method: "POST",
      headers: { "Content-Type": "application/sdp" },
      // WHIP asks for this line, which browsers do not write.
      body: this.peer.localDescription?.sdp.replaceAll("a=rtcp-mux\r\n", "$&a=rtcp-mux-only\r\n"),
    });
    const sdp = await response.text();
    if (this.state !== "closed") {
      await this.peer.setRemoteDescription({ type: "answer", sdp });
      // Left alone, browsers shrink 720p to 270p within seconds. Not every one knows this setting.
      const { sender } = this.video;
      const degradationPreference = "maintain-resolution";
      await sender.setParameters({ ...sender.getParameters(), degradationPreference }).catch(() => {});
    }
    return decodeURIComponent(response.headers.get("Location")?.split("/").pop() ?? "");
  }

  /** Only the newest news matters, so none is queued. */
  tell(message: PhoneMessage): void {
    if (this.channel.readyState === "open") this.channel.send(JSON.stringify(message));
  }

  /** Whether the phone is too busy to encode every frame. */
  async isStarved(): Promise<boolean> {
    const reports = [...(await this.video.sender.getStats()).values()];
    const sent = reports.find((report) => report.type === "outbound-rtp");
    const filmed = reports.find((report) => report.type === "media-source");
    const dropping = sent?.framesPerSecond < 0.75 * filmed?.framesPerSecond;
    return sent?.qualityLimitationReason === "cpu" || dropping;
  }
}

/** Phones encode H.264 in hardware, and its colours arrive tagged; VP8's do not. */
function preferH264(video: RTCRtpTransceiver): void {
  const codecs = RTCRtpReceiver.getCapabilities("video")?.codecs ?? [];
  const rank = (codec: RTCRtpCodec) => Number(codec.mimeType !== "video/H264");
  video.setCodecPreferences?.(codecs.sort((a, b) => rank(a) - rank(b)));
}
